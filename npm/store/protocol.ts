// The one atomic operation that a store offers. `redis/script.ts` and `ledger.ts` each
// carry it out, on the store's own clock. What to ask, and when, is up to `crates/core/src/fleet`.
// Times are spans in milliseconds, so no two clocks are ever compared.

/** Of the stored state and of these messages. A store refuses any other. */
export const FORMAT = 1;

/** Slots, requests a second, requests a minute and tokens a minute. Each lane has a pool of each. */
export const RESOURCES = 4;

/** A limit for each resource, or 0 where none is set. */
export type Settings = number[];

export interface Claim {
  /** Tasks have pools 0 to 3, and requests 4 to 7. */
  pool: number;
  /** Goes on record whatever is granted. */
  used: number;
  /** Granted if it fits, even while the store is closed or another replica is first in line. */
  keep: number;
  /** Granted as far as it is free. */
  want: number;
  /** Of the replicas that get less than they are owed, the one that has `waited` longest is first. */
  owed: number;
  waited: number;
  ttl: number;
  /** Counted in `members`. */
  isActive: boolean;
  /** Passed on to the others while this replica is first. */
  isOutsized: boolean;
}

export interface Grant {
  pool: number;
  granted: number;
  members: number;
  /** What another replica, which is first in line, lacks beyond what is free. */
  shortfall: number;
  isOutsized: boolean;
  isFirst: boolean;
}

/** A pause, a quota stop, or the notes of `notes.ts`. */
export interface Hold {
  /** The fingerprint of the scope, in two halves. */
  scope: string;
  isQuota: boolean;
  ttl: number;
}

export interface Request {
  format: number;
  replica: string;
  /** A request that has been overtaken by a later one changes nothing. */
  sequence: number;
  /** How long the settings count for. */
  term: number;
  settings: Settings;
  /** They replace all of the replica's leases. */
  claims: Claim[];
  holds: Hold[];
  /** From the last reply. Only holds that are newer are sent back. */
  cursor: number;
  /** How long a store that may have forgotten leases stays closed: it grants nothing new. */
  grace: number;
  /** The store has forgotten leases if it has no slots on record for this replica. */
  isKnown: boolean;
}

export interface Reply {
  /** One for each claim. */
  grants: Grant[];
  /** Those of other replicas. */
  holds: Hold[];
  cursor: number;
  /** The lowest settings heard within their term. They are the limits of the pools. */
  lowest: Settings;
  /** The last replica to be heard had other settings. */
  differs: boolean;
}

export interface Transport {
  /** Sends before it returns, so that the caller can close the client straight afterwards. */
  exchange(request: Request): Promise<Reply>;
  /** The failures that waiting will not mend, by their messages, each with what would. */
  readonly refusals: readonly (readonly [message: RegExp, remedy: string])[];
  /** Keeps the host running until `work` ends, where it would not do so by itself. */
  stayFor?(work: Promise<unknown>): void;
}
