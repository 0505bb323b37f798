import { BOOLEAN, badValue, check, isObject, SCOPE_RULES } from "../api/options.ts";
import type { PoolMember } from "../api/pool.ts";
import { noteCredentials, noteCredentialsIn, quoted } from "../api/redact.ts";

/** A member of a pool, as it was when it was given. */
export interface Seat {
  /** In the core. */
  readonly id: number;
  readonly name: string;
  readonly member: PoolMember;
  readonly isStandby: boolean;
  /** Its URL, its headers or its body are not those that it had before. */
  readonly isRenewed: boolean;
  /** Those three as text, which holds its credentials. */
  readonly address: string;
  readonly url: URL | undefined;
  /** The origin and the path of that, with no slash at the end. */
  readonly prefix: string | undefined;
  readonly headers: Headers | undefined;
  readonly body: PoolMember["body"];
  /** Empty if it takes whichever a request names. */
  readonly model: string;
  /** Set if its URL is that of an Azure deployment: the part before `/deployments`, and its name. */
  readonly azure: { root: string; name: string } | undefined;
}

const FIELDS = ["url", "headers", "body", "standby", ...Object.keys(SCOPE_RULES)];

let lastId = 0;

/** The members of a limiter's pool. */
export class Pool {
  readonly seats: readonly Seat[];
  /** Those with a URL, then any that had one: a client may still be sending its requests there. */
  readonly addressed: readonly Seat[];
  /** The core may have chosen one of these before it heard of the change. */
  private readonly former: readonly Seat[];

  /** Throws a `TypeError` that names any member that will not do. */
  constructor(members: readonly unknown[], old: Pool | undefined) {
    this.seats = members.map((member, index) => seatOf(member, index, old));
    this.former = old?.seats ?? [];
    const addressed = this.seats.filter(({ url }) => url);
    const isGone = ({ prefix }: Seat) => !addressed.some((seat) => seat.prefix === prefix);
    this.addressed = [...addressed, ...(old?.addressed.filter(isGone) ?? [])];
    const twice = this.seats.find((seat) => this.named(seat.name) !== seat);
    if (twice) throw new TypeError(`pool has two members named ${quoted(twice.name)}`);
    if (this.seats.every((seat) => seat.isStandby)) {
      const names = this.seats.map(({ name }) => quoted(name)).join(", ");
      throw new TypeError(`pool needs a member that is not a standby; it has ${names || "none"}`);
    }
  }

  named(name: string | undefined): Seat | undefined {
    return this.seats.find((seat) => seat.name === name);
  }

  at(id: number): Seat | undefined {
    const isIt = (seat: Seat) => seat.id === id;
    return this.seats.find(isIt) ?? this.former.find(isIt);
  }
}

function seatOf(given: unknown, index: number, old: Pool | undefined): Seat {
  if (!isObject(given)) throw badValue(`pool[${index}]`, "an object with a name", given);
  const member = given as PoolMember;
  const { name, standby = false } = member;
  if (!name || typeof name !== "string") throw badValue(`pool[${index}].name`, "a name", name);
  const its = (field: string) => `the ${field} of pool member ${quoted(name)}`;
  for (const field of Object.keys(member)) {
    const meant = FIELDS.find(
      (it) => it.toLowerCase() === field.replace(/[-_]/g, "").toLowerCase(),
    );
    if (meant && !(meant in member)) throw new TypeError(`${its(field)} must be spelt ${meant}`);
  }
  check(its("standby"), standby, BOOLEAN);
  for (const [field, rule] of Object.entries(SCOPE_RULES)) {
    const value = member[field as keyof PoolMember];
    if (value !== undefined) check(its(field), value, rule);
  }
  // The errors of `URL` and `Headers` quote what they were given, which may be a credential.
  const parsed = <Value>(
    field: "url" | "headers" | "body",
    allowed: string,
    parse: () => Value,
  ) => {
    try {
      return member[field] === undefined ? undefined : parse();
    } catch {
      throw new TypeError(`${its(field)} must be ${allowed}`);
    }
  };
  const url = parsed("url", "an absolute http or https URL with no password", () => {
    const url = new URL(member.url!);
    if (!/^https?:$/.test(url.protocol) || url.username || url.password) throw url;
    return url;
  });
  const headers = parsed("headers", "valid headers, each with a value", () => {
    if (Object.values(member.headers!).includes(undefined)) throw member;
    return new Headers(member.headers);
  });
  // A member that takes only tasks may mean anything by `body`.
  const body =
    url &&
    parsed("body", "an object of JSON fields, each with a value", () => {
      const copy = JSON.parse(JSON.stringify(member.body));
      const isWhole = Object.keys(copy).length === Object.keys(member.body!).length;
      if (!isObject(copy) || Array.isArray(copy) || !isWhole) throw member;
      return copy as PoolMember["body"];
    });
  if (headers) noteCredentials(headers);
  if (url) noteCredentialsIn(url);
  const prefix = url && url.origin + url.pathname.replace(/\/+$/, "");
  const [, root, deployment] = /^(.+\/openai)\/deployments\/([^/]+)$/.exec(prefix ?? "") ?? [];
  const azure = root ? { root, name: deployment! } : undefined;
  const named = url ? (body?.model ?? deployment) : (member as { model?: unknown }).model;
  const model = typeof named === "string" ? named : "";
  const former = old?.named(name);
  const address = JSON.stringify([url, body, ...(headers ?? [])]);
  const isRenewed = !!former && former.address !== address;
  const id = former?.id ?? ++lastId;
  return {
    id,
    name,
    member,
    isStandby: standby,
    isRenewed,
    address,
    url,
    prefix,
    headers,
    body,
    model,
    azure,
  };
}
