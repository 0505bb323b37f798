import { type Account, Ledger, type StoredHold } from "../store/ledger.ts";
import { isNotes } from "../store/notes.ts";
import { FORMAT, type Request as StoreRequest } from "../store/protocol.ts";

/** What is used of a `DurableObjectState`. */
export interface ObjectState {
  readonly storage: {
    list(): Promise<Map<string, unknown>>;
    put(key: string, value: unknown): Promise<unknown>;
    delete(key: string): Promise<unknown>;
    deleteAll(): Promise<unknown>;
    setAlarm(time: number): Promise<unknown>;
  };
}

/** Leases are stored as lasting this much longer, so that most renewals need no write. */
const SLACK = 1000;
/** Notes that last no longer than this are not worth a write: newer ones soon replace them. */
const FLEETING = 5000;
/** How often storage is cleared of what has expired. */
const TIDY_EVERY = 10_000;

/** The Durable Object behind `durableObjectStore`. Export it from a Worker, and bind it. */
export class PacelineStore {
  readonly #storage: ObjectState["storage"];
  readonly #ledger = new Ledger();
  /** What is in storage, by its key. */
  #stored: Map<string, unknown> | undefined = undefined;
  #hasAlarm = false;
  /**
   * The last request of each replica that has lately left. Unlike commands to Redis, requests can
   * pass each other, and one that came late would take slots that nobody hands back.
   */
  readonly #farewells = new Map<string, number>();

  constructor(state: ObjectState) {
    this.#storage = state.storage;
  }

  async fetch(request: Request): Promise<Response> {
    try {
      const body: StoreRequest = await request.json();
      checkFormat("the request", body.format);
      const stored = this.#stored ?? (await this.#load());
      const { replica, sequence, claims } = body;
      if ((this.#farewells.get(replica) ?? 0) > sequence) throw new Error("the replica has left");
      const reply = this.#ledger.exchange(body, Date.now());
      if (claims.length === 0) this.#farewells.set(replica, sequence);
      else this.#farewells.delete(replica);
      this.#save(stored, body);
      return Response.json(reply);
    } catch (error) {
      return new Response((error as Error).message, { status: 409 });
    }
  }

  async alarm(): Promise<void> {
    const stored = this.#stored ?? (await this.#load());
    this.#ledger.sweep(Date.now());
    const { accounts, holds } = this.#ledger;
    const live = new Set([
      "format",
      ...[...accounts.keys()].map(accountKey),
      ...holds.map(holdKey),
    ]);
    this.#hasAlarm = false;
    this.#farewells.clear();
    if (live.size === 1) {
      stored.clear();
      await this.#storage.deleteAll();
      return;
    }
    for (const key of stored.keys()) if (!live.has(key)) this.#write(stored, key, undefined);
    this.#setAlarm();
  }

  /** The runtime delivers no other event while storage is being read. */
  async #load(): Promise<Map<string, unknown>> {
    const stored = await this.#storage.list();
    checkFormat("the stored state", stored.get("format") ?? FORMAT);
    const { accounts, holds } = this.#ledger;
    for (const [key, value] of stored) {
      if (key.startsWith("leases:")) accounts.set(key.slice(7), structuredClone(value as Account));
      else if (key.startsWith("hold:")) holds.push(value as StoredHold);
    }
    holds.sort((a, b) => a.serial - b.serial);
    return (this.#stored = stored);
  }

  #save(stored: Map<string, unknown>, { replica, holds }: StoreRequest): void {
    const key = accountKey(replica);
    const account = this.#ledger.accounts.get(replica);
    if (!covers(stored.get(key) as Account | undefined, account)) {
      const leases = account?.leases.map((lease) => ({
        ...lease,
        expiresAt: lease.expiresAt + SLACK,
      }));
      this.#write(stored, key, account && { ...account, leases });
    }
    for (const hold of this.#ledger.holds.slice(this.#ledger.holds.length - holds.length)) {
      const isFleeting = isNotes(hold) && hold.expiresAt <= Date.now() + FLEETING;
      if (!isFleeting) this.#write(stored, holdKey(hold), hold);
    }
    if (!stored.has("format")) this.#write(stored, "format", FORMAT);
    if (!this.#hasAlarm) this.#setAlarm();
  }

  /** Not awaited: the runtime holds the response back until the write is safe. */
  #write(stored: Map<string, unknown>, key: string, value: unknown): void {
    if (value === undefined) stored.delete(key);
    else stored.set(key, value);
    void (value === undefined ? this.#storage.delete(key) : this.#storage.put(key, value));
  }

  #setAlarm(): void {
    this.#hasAlarm = true;
    void this.#storage.setAlarm(Date.now() + TIDY_EVERY);
  }
}

const accountKey = (replica: string) => `leases:${replica}`;
const holdKey = (hold: StoredHold) => `hold:${hold.serial}`;

/** Whether an object that woke up to `stored` would still honour `account`. */
function covers(stored: Account | undefined, account: Account | undefined): boolean {
  const [old, leases] = [stored?.leases ?? [], account?.leases ?? []];
  return (
    old.length === leases.length &&
    leases.every(({ pool, held, expiresAt }, at) => {
      const lease = old[at]!;
      return lease.pool === pool && lease.held === held && lease.expiresAt >= expiresAt;
    })
  );
}

function checkFormat(subject: string, format: unknown): void {
  if (format === FORMAT) return;
  throw new Error(
    `${subject} has format ${format}, and this version of paceline reads format ${FORMAT}`,
  );
}
