import { badValue, isObject } from "../api/options.ts";
import type { Store } from "../api/types.ts";
import type { Reply, Transport } from "../store/protocol.ts";
import { createStore, type StoreOptions } from "../store/store.ts";
import { SCRIPT } from "./script.ts";

export type { StoreOptions };

const REFUSALS: Transport["refusals"] = [
  [
    // Inside a script, Redis 6 and 7.0 say the second, and later servers the third.
    /NOPERM|user executing the script can't|ACL failure in script/,
    "give the Redis user +@read +@write +@scripting +time on ~paceline:*",
  ],
  [/NOAUTH|WRONGPASS/, "check the Redis client's login"],
  [/WRONGTYPE/, "something else is using the store's keys, so choose another name"],
  [/unknown command/i, "use a Redis server that runs scripts"],
];

interface Operands {
  keys: string[];
  arguments: string[];
}

/** A client or a cluster of the `redis` package. */
export interface NodeRedis {
  eval(script: string, operands: Operands): Promise<unknown>;
  evalSha(digest: string, operands: Operands): Promise<unknown>;
  readonly isReady?: boolean;
}

/** A client or a cluster of the `ioredis` package. */
export interface IoRedis {
  eval(script: string, keyCount: number, ...operands: string[]): Promise<unknown>;
  evalsha(digest: string, keyCount: number, ...operands: string[]): Promise<unknown>;
  readonly status: string;
}

/** Shares a limiter's limits through Redis or Valkey. The client stays yours to open and close. */
export function redisStore(client: NodeRedis | IoRedis, options: StoreOptions): Store {
  // Upstash's client has an `evalsha` too, with other arguments, but no `status`.
  if (!isObject(client) || !("evalSha" in client || ("evalsha" in client && "status" in client))) {
    const allowed =
      "a client of the redis or ioredis package (for Upstash, one on its rediss:// URL)";
    throw badValue("client", allowed, client);
  }
  return createStore(options, (name) => {
    // Redis Cluster places a key by what is in its first braces, so the name may have none.
    const prefix = `paceline:{${name.replace(/[{}%]/g, encodeURIComponent)}}`;
    const keys = [`${prefix}:leases`, `${prefix}:holds`];
    let digest: string | undefined;
    return {
      refusals: REFUSALS,
      async exchange(request) {
        const operands = { keys, arguments: [JSON.stringify(request)] };
        const text = await evaluate(client, digest, operands).catch((error: unknown) => {
          if (!String(error).includes("NOSCRIPT")) throw error;
          return evaluate(client, undefined, operands);
        });
        digest ??= await sha1(SCRIPT);
        return parse(String(text));
      },
    };
  });
}

/** Runs the script by its digest, or else sends it whole. */
async function evaluate(
  client: NodeRedis | IoRedis,
  digest: string | undefined,
  operands: Operands,
) {
  // Both clients queue commands while they reconnect, and a request is worthless once it is late.
  const isDown =
    "evalSha" in client
      ? client.isReady === false
      : /^(reconnecting|close|end)$/.test(client.status);
  if (isDown) throw new Error("the Redis client is not connected");
  if ("evalSha" in client) {
    return digest ? client.evalSha(digest, operands) : client.eval(SCRIPT, operands);
  }
  const rest = [operands.keys.length, ...operands.keys, ...operands.arguments] as const;
  return digest ? client.evalsha(digest, ...rest) : client.eval(SCRIPT, ...rest);
}

async function sha1(text: string): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-1", new TextEncoder().encode(text)));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Lua writes an empty list as `{}`. */
function parse(text: string): Reply {
  const reply: Reply = JSON.parse(text);
  return { ...reply, grants: Object.values(reply.grants), holds: Object.values(reply.holds) };
}
