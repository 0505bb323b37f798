import type { ScopeLimits } from "./limits.ts";

/** One of several deployments or keys that can do the same work. It may have any other fields. */
export interface PoolMember extends ScopeLimits {
  /** Also the name of its scope. */
  name: string;
  /** What its requests' URLs begin with. Without one it takes only tasks. */
  url?: string | URL | undefined;
  /** Sent with each of its requests, such as its key. */
  headers?: RequestInit["headers"] | undefined;
  /** Fields that replace those at the top of each JSON body, such as its `model`. */
  body?: Readonly<Record<string, unknown>> | undefined;
  /** It works only while every other member is down, stopped or held, and for calls that failed twice. */
  standby?: boolean | undefined;
}
