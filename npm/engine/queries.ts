// Questions that the core answers at once, changing nothing.

import * as wire from "../generated/wire.ts";
import { cross, op, recover } from "./crossing.ts";
import type { Reader } from "./words.ts";

export function classifyAnswer(answer: wire.RawAnswer): wire.Classification {
  op.classify(answer);
  return wire.readClassification(ask());
}

export function digest(text: string): string {
  op.digest(text);
  return ask().text();
}

export function heartbeat(): number {
  op.heartbeat();
  return ask().number();
}

export function isBlank(limiter: number): boolean {
  op.isBlank(limiter);
  return ask().flag();
}

export function readRequest(content: wire.RequestContent): wire.RequestReading {
  op.readRequest(content);
  return wire.readRequestReading(ask());
}

export function readUsage(receipt: wire.Receipt): wire.UsageReading {
  op.readUsage(receipt);
  return wire.readUsageReading(ask());
}

export function readAnswer(excerpt: wire.Excerpt): wire.Showing {
  op.readAnswer(excerpt);
  return wire.readShowing(ask());
}

export function countOutput(lines: string): number {
  op.countOutput(lines);
  return ask().number();
}

export function assumedOutput(): number {
  op.assumedOutput();
  return ask().number();
}

export function reportRow(
  limiter: number,
  now: number,
  passed: number,
  row: number,
): wire.ReportRow | undefined {
  op.report(limiter, now, passed, row);
  const reply = ask();
  return reply.flag() ? wire.readReportRow(reply) : undefined;
}

export function reportSlice(limiter: number, row: number, index: number): wire.Slice | undefined {
  op.slice(limiter, row, index);
  const reply = ask();
  return reply.flag() ? wire.readSlice(reply) : undefined;
}

export function review(policy: wire.RetryCase): wire.Review {
  op.review(policy);
  return wire.readReview(ask());
}

export function stats(limiter: number, now: number, scope: string | undefined): wire.Stats {
  op.stats(limiter, now, scope);
  return wire.readStats(ask());
}

function ask(): Reader {
  try {
    return cross();
  } catch (error) {
    recover();
    throw error;
  }
}
