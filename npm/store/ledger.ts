import {
  type Claim,
  type Grant,
  type Hold,
  RESOURCES,
  type Reply,
  type Request,
} from "./protocol.ts";

interface Lease {
  pool: number;
  held: number;
  isActive: boolean;
  expiresAt: number;
}

export interface Account {
  sequence: number;
  leases: Lease[];
}

export interface StoredHold {
  serial: number;
  scope: string;
  isQuota: boolean;
  expiresAt: number;
}

interface Pool {
  held: number;
  members: number;
  first?: First | undefined;
}

type First = Said<{ since: number; lacks: number; isOutsized: boolean }>;

/** What one replica said, and until when it counts. */
type Said<Facts> = Facts & { replica: string; expiresAt: number };

/** A ledger as JSON. `fileStore` keeps this, so a change to it is a new version of that format. */
export interface Snapshot {
  accounts: [replica: string, account: Account][];
  holds: StoredHold[];
  firsts: [pool: number, first: First][];
  lowest: Said<{ limit: number }>[];
  last?: Said<{ settings: string }> | undefined;
  serial: number;
  heardAt: number;
  resumedAt: number;
  closedUntil: number;
}

/** The operation of `protocol.ts`, as `redis/script.ts` has it, step for step. */
export class Ledger {
  readonly accounts = new Map<string, Account>();
  /** In the order of their arrival. */
  holds: StoredHold[] = [];
  /** Nothing expires sooner. */
  sweepAt = 0;
  private readonly pools: Pool[] = [];
  private readonly lowest: Snapshot["lowest"] = [];
  private last: Snapshot["last"] = undefined;
  private serial = 0;
  private heardAt = 0;
  private resumedAt = 0;
  private closedUntil = 0;

  static from({ accounts = [], firsts = [], ...rest }: Partial<Snapshot>): Ledger {
    const ledger = Object.assign(new Ledger(), rest, { accounts: new Map(accounts) });
    for (const [pool, first] of firsts) ledger.poolAt(pool).first = first;
    return ledger;
  }

  snapshot(): Snapshot {
    const { holds, lowest, last, serial, heardAt, resumedAt, closedUntil } = this;
    const firsts: Snapshot["firsts"] = [];
    this.pools.forEach(({ first }, pool) => void (first && firsts.push([pool, first])));
    const accounts = [...this.accounts];
    return { accounts, holds, firsts, lowest, last, serial, heardAt, resumedAt, closedUntil };
  }

  exchange(request: Request, now: number): Reply {
    const { replica, sequence, claims } = request;
    if ((this.accounts.get(replica)?.sequence ?? 0) > sequence) {
      throw new Error("the request was overtaken");
    }
    if (now >= this.sweepAt) this.sweep(now);
    const before = this.accounts.get(replica)?.leases ?? [];
    this.closeIfForgetful(request, before, now);
    const { lowest, differs } = this.compareSettings(request, now);

    this.tally(before, -1);
    const leases: Lease[] = [];
    const grants = claims.map((claim) => {
      const { pool, used, isActive, ttl } = claim;
      const limit = lowest[pool % RESOURCES]!;
      const grant = this.grant(request, claim, limit && Math.max(1, Math.floor(limit)), now);
      leases.push({ pool, held: Math.max(grant.granted, used), isActive, expiresAt: now + ttl });
      return grant;
    });
    this.pools.forEach((pool, index) => {
      const isClaimed = claims.some((claim) => claim.pool === index);
      if (pool.first?.replica === replica && !isClaimed) pool.first = undefined;
    });
    this.tally(leases, 1);
    if (leases.length > 0) this.accounts.set(replica, { sequence, leases });
    else this.accounts.delete(replica);
    return { grants, lowest, differs, ...this.exchangeHolds(request, now) };
  }

  /** Drops what has expired, and counts the rest afresh. */
  sweep(now: number): void {
    this.pools.forEach((pool) => void (pool.held = pool.members = 0));
    this.sweepAt = Infinity;
    for (const [replica, account] of this.accounts) {
      account.leases = account.leases.filter((lease) => lease.expiresAt > now);
      if (account.leases.length === 0) this.accounts.delete(replica);
      this.tally(account.leases, 1);
    }
    this.holds = this.holds.filter((hold) => hold.expiresAt > now);
    for (const { expiresAt } of this.holds) this.sweepAt = Math.min(this.sweepAt, expiresAt);
    // A sweep reads every record, so a larger fleet has fewer.
    this.sweepAt = Math.max(this.sweepAt, now + Math.floor(this.accounts.size / 4));
  }

  private poolAt(index: number): Pool {
    return (this.pools[index] ??= { held: 0, members: 0 });
  }

  private tally(leases: Lease[], sign: 1 | -1): void {
    for (const lease of leases) {
      const pool = this.poolAt(lease.pool);
      pool.held += sign * lease.held;
      if (lease.isActive) pool.members += sign;
      if (sign > 0) this.sweepAt = Math.min(this.sweepAt, lease.expiresAt);
    }
  }

  private closeIfForgetful({ term, grace, isKnown }: Request, leases: Lease[], now: number): void {
    if (now - this.heardAt > term / 2) this.resumedAt = now;
    this.heardAt = now;
    if (isKnown && !leases.some((lease) => lease.pool % RESOURCES === 0)) {
      this.closedUntil = Math.max(this.closedUntil, this.resumedAt + grace);
    }
  }

  private compareSettings({ replica, settings, term }: Request, now: number) {
    const expiresAt = now + term;
    const lowest = settings.map((limit, resource) => {
      const low = this.lowest[resource];
      const stands = low?.limit && low.expiresAt > now && low.replica !== replica;
      if (stands && (limit === 0 || limit > low.limit)) return low.limit;
      this.lowest[resource] = { limit, replica, expiresAt };
      return limit;
    });
    const { last } = this;
    this.last = { settings: `${settings}`, replica, expiresAt };
    const isOther = last !== undefined && last.expiresAt > now && last.replica !== replica;
    return { lowest, differs: isOther && last.settings !== this.last.settings };
  }

  private grant({ replica, term }: Request, claim: Claim, limit: number, now: number): Grant {
    const pool = this.poolAt(claim.pool);
    let { first } = pool;
    if (first && (first.replica === replica || first.expiresAt <= now)) first = undefined;
    const since = now - claim.waited;
    const isAhead = claim.owed > 0 && (!first || since < first.since);
    const isOpen = now >= this.closedUntil;
    const free = limit - pool.held;
    const reserved = first && !isAhead ? first.lacks : 0;
    const more = isOpen ? Math.min(claim.want, free - reserved) : 0;
    const granted = Math.max(0, Math.min(claim.keep, free), more);
    const held = Math.max(granted, claim.used);
    const isFirst = isOpen && isAhead && granted < claim.owed;
    const [lacks, { isOutsized }] = [claim.owed - held, claim];
    pool.first = isFirst ? { replica, since, lacks, isOutsized, expiresAt: now + term / 8 } : first;
    const rival = isFirst ? undefined : first;
    return {
      pool: claim.pool,
      granted,
      members: pool.members + 1,
      shortfall: rival ? Math.max(0, rival.lacks - (free - held)) : 0,
      isOutsized: rival?.isOutsized ?? false,
      isFirst,
    };
  }

  private exchangeHolds(request: Request, now: number): { holds: Hold[]; cursor: number } {
    const news = this.holds.slice(this.holds.findLastIndex((h) => h.serial <= request.cursor) + 1);
    let cursor = news.at(-1)?.serial ?? request.cursor;
    for (const { scope, isQuota, ttl } of request.holds) {
      // From the clock, so that cursors stay good when the state is lost.
      cursor = this.serial = Math.max(this.serial + 1, cursor + 1, now);
      this.holds.push({ serial: cursor, scope, isQuota, expiresAt: now + ttl });
      this.sweepAt = Math.min(this.sweepAt, now + ttl);
    }
    const holds = news
      .filter((hold) => hold.expiresAt > now)
      .map(({ scope, isQuota, expiresAt }) => ({ scope, isQuota, ttl: expiresAt - now }));
    return { holds, cursor };
  }
}
