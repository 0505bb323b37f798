import type { Driver } from "../driver/driver.ts";
import { within } from "../driver/host.ts";
import { Message, Tell } from "../driver/wire.ts";
import type { WarningCode } from "../events.ts";
import { redact } from "../redact.ts";
import type { StoreLink } from "../types.ts";
import { type Claim, FORMAT, type Hold, type Reply, type Transport } from "./protocol.ts";

/** Stores keep about fourteen digits, and no real limit comes near this. */
const HIGHEST_LIMIT = 1e12;

/** Carries one limiter's messages to a store, and the replies back. */
export class Link implements StoreLink {
  lastError: Error | undefined = undefined;
  private readonly driver: Driver;
  private readonly transport: Transport;
  private readonly term: number;
  private readonly replica = crypto.randomUUID();
  private sequence = 0;
  private cursor = 0;
  private claims: Claim[] = [];
  private holds: Hold[] = [];
  private wakesAt = -Infinity;
  /** The settings that were last found to differ from another replica's. */
  private warnedOf = "";

  constructor(driver: Driver, transport: Transport, term: number) {
    this.driver = driver;
    this.transport = transport;
    this.term = term;
    driver.tell(Tell.join, 0, [term]);
  }

  obey(message: number, id: number, fields: Float64Array): void {
    const [first = 0, second = 0, third = 0] = fields;
    switch (message) {
      case Message.claim:
        return void this.claims.push(claimOf(id, fields));
      case Message.hold: {
        const hold = { scope: `${id}-${first}`, isQuota: second === 1, ttl: Math.ceil(third) };
        return void this.holds.push(hold);
      }
      case Message.send: {
        const work = this.send(Math.ceil(first), second === 1);
        return this.transport.stayFor?.(work);
      }
      case Message.unreachable: {
        const reason = this.lastError?.message ?? "it does not answer";
        return this.warn("STORE_UNAVAILABLE", `calls are waiting for the store: ${reason}`);
      }
      case Message.wake:
        return this.wake(Math.ceil(first), second === 1);
    }
  }

  private async send(grace: number, isKnown: boolean): Promise<void> {
    const { driver, replica, term, cursor } = this;
    const { concurrency, requestsPerSecond, requestsPerMinute, tokensPerMinute } = driver.options;
    const settings = [concurrency, requestsPerSecond, requestsPerMinute, tokensPerMinute].map(
      (limit = 0) => Number(Math.min(limit, HIGHEST_LIMIT).toPrecision(13)),
    );
    const [claims, holds, sequence] = [
      this.claims.splice(0),
      this.holds.splice(0),
      ++this.sequence,
    ];
    const request = { replica, sequence, term, settings, claims, holds, cursor, grace, isKnown };
    try {
      const reply = await this.transport.exchange({ format: FORMAT, ...request });
      if (sequence !== this.sequence) return;
      this.receive(reply);
      if (reply.differs || `${reply.lowest}` !== `${settings}`) this.onMismatch(`${settings}`);
    } catch (error) {
      if (sequence !== this.sequence) return;
      // A client's error can carry the command that failed, and that can be a login.
      this.lastError = new Error(redact(error instanceof Error ? error.message : String(error)));
      driver.tell(Tell.storeFailed, 0);
    }
  }

  private receive({ grants, holds, cursor, lowest }: Reply): void {
    const { driver } = this;
    for (const { pool, granted, members, shortfall, isOutsized, isFirst } of grants) {
      driver.tell(Tell.grant, pool, [granted, members, shortfall, +isOutsized, +isFirst]);
    }
    for (const { scope, isQuota, ttl } of holds) {
      const [high = 0, low = 0] = scope.split("-").map(Number);
      driver.tell(Tell.hold, high, [low, +isQuota, ttl]);
    }
    const limits = lowest.map((limit) => limit || Infinity);
    driver.tell(Tell.replied, 0, limits);
    this.cursor = cursor;
    this.lastError = undefined;
  }

  private onMismatch(settings: string): void {
    if (this.warnedOf === settings || this.driver.calls.size === 0) return;
    this.warnedOf = settings;
    const message =
      "limiters that share this store have different limits; the lowest of each holds";
    this.warn("STORE_MISMATCH", message);
  }

  /** Events belong to calls, and any one will do. */
  private warn(code: WarningCode, message: string): void {
    const call = this.driver.calls.values.find((call) => call?.terms.listeners.length);
    if (call) within(call.context, () => call.emit({ type: "warning", code, message }), call);
  }

  /** The timer is never cleared, as on Workers it may belong to another request by then. */
  private wake(delay: number, keepsAlive: boolean): void {
    const { clock } = this.driver;
    const due = clock.now + delay;
    if (clock.now < this.wakesAt && this.wakesAt <= due) return;
    this.wakesAt = due;
    const woken = new Promise((resolve) => {
      const timer = setTimeout(resolve, delay);
      if (!keepsAlive) timer.unref?.();
    }).then(() => {
      if (this.wakesAt === due) this.wakesAt = -Infinity;
      clock.reach(due);
      this.driver.wake();
    });
    if (keepsAlive) this.transport.stayFor?.(woken);
  }
}

function claimOf(pool: number, fields: Float64Array): Claim {
  const [used = 0, keep = 0, want = 0, owed = 0, waited = 0, ttl = 0, isActive, isOutsized] =
    fields.map((field) => Math.min(Math.ceil(field), HIGHEST_LIMIT));
  const flags = { isActive: isActive === 1, isOutsized: isOutsized === 1 };
  return { pool, used, keep, want, owed, waited, ttl, ...flags };
}
