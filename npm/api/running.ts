import type { Obstacle } from "./stats.ts";

/** What a running call is waiting for. An `Obstacle` is what holds back the calls inside it. */
export type Awaited =
  /** The worker's or task's own code: it has no request or task open on any limiter. */
  | "worker"
  /** A call inside it. */
  | "request"
  | "task"
  /** The provider: to answer, or to send the rest of the body. */
  | "answer"
  | "body"
  /** The checkpoint, to record its result. */
  | "checkpoint"
  /** Work that has been told to stop, and has not. */
  | "abort"
  | Obstacle;

/** A call that is at work. */
export interface RunningCall {
  /** As in its events. */
  callId: number;
  lane: "task" | "request";
  scope: string;
  /** The `key` of the item that it is, or is inside, or else that item's index. */
  key: string | number | undefined;
  /** From 1. */
  attempt: number;
  /** Since the attempt began. */
  ageMs: number;
  waitingFor: Awaited;
}
