import { notify, type WarningCode } from "../api/events.ts";
import { redact } from "../api/redact.ts";
import type * as wire from "../generated/wire.ts";
import type { Stepper, StoreLink } from "../runtime/ports.ts";
import { isNotes, pack, unpack } from "./notes.ts";
import { type Claim, FORMAT, type Hold, type Reply, type Transport } from "./protocol.ts";

/** Stores keep about fourteen digits, and no real limit comes near this. */
const HIGHEST_LIMIT = 1e12;

/** How long a closing limiter waits for its store. Leases that it does not hear of lapse anyway. */
const LEAVING_PATIENCE = 1000;

/** Carries one limiter's messages to a store, and the replies back. */
export class Link implements StoreLink {
  lastError: Error | undefined = undefined;
  private readonly driver: Stepper;
  private readonly transport: Transport;
  private readonly term: number;
  private readonly replica = crypto.randomUUID();
  private sequence = 0;
  private cursor = 0;
  private claims: Claim[] = [];
  private holds: Hold[] = [];
  private notes: wire.Note[] = [];
  private notesUntil = 0;
  private wakesAt = -Infinity;
  /** Each ends one timer. */
  private readonly alarms = new Set<() => void>();
  private sending: Promise<void> | undefined = undefined;
  private hasLeft = false;
  /** The settings that were last found to differ from another replica's. */
  private warnedOf = "";

  constructor(driver: Stepper, transport: Transport, term: number) {
    this.driver = driver;
    this.transport = transport;
    this.term = term;
    this.report({ type: "join", term, id: Number.parseInt(this.replica.slice(0, 8), 16) });
  }

  onMessage(message: wire.Message): void {
    if (this.hasLeft) return;
    switch (message.type) {
      case "claim":
        return void this.claims.push(claimOf(message.pool, message.claim));
      case "hold": {
        const { scope, isQuota, until } = message.hold;
        const hold = { scope: `${scope.high}-${scope.low}`, isQuota, ttl: Math.ceil(until) };
        return void this.holds.push(hold);
      }
      case "note":
        this.notesUntil = Math.max(this.notesUntil, message.until);
        return void this.notes.push(message.note);
      case "send": {
        if (this.notes.length > 0) this.holds.push(pack(this.notes.splice(0), this.notesUntil));
        this.notesUntil = 0;
        this.sending = this.send(Math.ceil(message.grace), message.isKnown);
        return this.transport.stayFor?.(this.sending);
      }
      case "unreachable": {
        const reason = this.lastError?.message ?? "it does not answer";
        return void this.warn("STORE_UNAVAILABLE", `calls are waiting for the store: ${reason}`);
      }
      case "wake":
        return this.wake(Math.ceil(message.at), message.keepsAlive);
    }
  }

  close(): void {
    this.sequence++;
  }

  async leave(): Promise<void> {
    this.hasLeft = true;
    this.close();
    await Promise.race([this.sending, this.sleep(LEAVING_PATIENCE, true)]);
    // On Workers a timer may be another request's, and then ends with that.
    for (const ring of this.alarms) notify(ring, undefined);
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
      const message = error instanceof Error ? error.message : String(error);
      const [, remedy] = this.transport.refusals.find(([sign]) => sign.test(message)) ?? [];
      this.lastError = new Error(remedy ? `${remedy}: ${redact(message)}` : redact(message));
      this.report({ type: "failed", isFinal: remedy !== undefined });
    }
  }

  private receive({ grants, holds, cursor, lowest }: Reply): void {
    // Read whole before any is reported, so that a reply that is malformed changes nothing.
    const [cap, requestsPerSecond, requestsPerMinute, tokensPerMinute] = lowest.map(
      (limit) => limit || undefined,
    );
    const rates = { requestsPerSecond, requestsPerMinute, tokensPerMinute };
    const reports: wire.Report[] = [
      ...grants.map((grant) => ({ type: "grant", pool: grant.pool, grant }) as const),
      ...holds.flatMap(reportsOf),
      { type: "replied", concurrency: cap ?? Infinity, rates },
    ];
    for (const report of reports) this.report(report);
    this.cursor = cursor;
    this.lastError = undefined;
  }

  private report(report: wire.Report): void {
    this.driver.events().store(report);
  }

  private onMismatch(settings: string): void {
    const message =
      "limiters that share this store have different limits; the lowest of each holds";
    if (this.warnedOf !== settings && this.warn("STORE_MISMATCH", message))
      this.warnedOf = settings;
  }

  private warn(code: WarningCode, message: string): boolean {
    return this.driver.emit({ type: "warning", code, message });
  }

  /** The timer is not moved, as on Workers it may belong to another request by then. */
  private wake(delay: number, keepsAlive: boolean): void {
    const { clock } = this.driver;
    const due = clock.now + delay;
    if (clock.now < this.wakesAt && this.wakesAt <= due) return;
    this.wakesAt = due;
    const woken = this.sleep(delay, keepsAlive).then(() => {
      if (this.hasLeft) return;
      if (this.wakesAt === due) this.wakesAt = -Infinity;
      clock.reach(due);
      this.driver.wake();
    });
    if (keepsAlive) this.transport.stayFor?.(woken);
  }

  private sleep(delay: number, keepsAlive: boolean): Promise<void> {
    return new Promise((resolve) => {
      const ring = () => {
        this.alarms.delete(ring);
        resolve();
        clearTimeout(timer);
      };
      const timer = setTimeout(ring, delay);
      if (!keepsAlive) timer.unref?.();
      this.alarms.add(ring);
    });
  }
}

function reportsOf(hold: Hold): wire.Report[] {
  if (isNotes(hold)) return unpack(hold).map((note) => ({ type: "note", note }));
  const [high = 0, low = 0] = hold.scope.split("-").map(Number);
  return [{ type: "hold", hold: { scope: { high, low }, isQuota: hold.isQuota, until: hold.ttl } }];
}

function claimOf(pool: number, claim: wire.Claim): Claim {
  const { used, keep, want, owed, waited, ttl, isActive, isOutsized } = claim;
  const amounts = Object.entries({ used, keep, want, owed, waited, ttl });
  const whole = amounts.map(([name, amount]) => [name, Math.min(Math.ceil(amount), HIGHEST_LIMIT)]);
  return { pool, ...Object.fromEntries(whole), isActive, isOutsized };
}
