// Ways to send `count` requests under a cap, with any `timeout` for each attempt. Each resolves with
// the number of items that it lost. A request is a GET, unless the race has its own `request`.

import { AdaptiveRetryStrategy } from "@smithy/util-retry";
import pMap from "p-map";
import pRetry from "p-retry";
import { createLimiter, mapSettled } from "paceline";

/** That is p-retry's default. */
const PEER_ATTEMPTS = 11;

const range = (length) => Array.from({ length }, (_, index) => index);
const rejected = (outcomes) => outcomes.filter(({ status }) => status === "rejected").length;
const deadline = (timeout) => timeout && AbortSignal.timeout(timeout);

async function get(fetch, url, signal) {
  const response = await fetch(url, { signal });
  await response.arrayBuffer();
  if (response.ok) return;
  throw Object.assign(new Error("refused"), { status: response.status, headers: response.headers });
}

async function lostBy(send, count, concurrency) {
  const attempt = () =>
    send().then(
      () => 0,
      () => 1,
    );
  return (await pMap(range(count), attempt, { concurrency })).reduce((sum, lost) => sum + lost);
}

/** The loop of the AWS SDK's retry middleware. The strategy does the waiting. */
async function adaptively(strategy, send) {
  let token = await strategy.acquireInitialRetryToken("");
  for (;;) {
    try {
      await send();
      return strategy.recordSuccess(token);
    } catch (error) {
      const seconds = Number(error.headers?.get("retry-after"));
      const retryAfterHint = seconds ? new Date(Date.now() + seconds * 1000) : undefined;
      const info = { errorType: "THROTTLING", retryAfterHint };
      token = await strategy.refreshRetryTokenForRetry(token, info);
    }
  }
}

export const CLIENTS = {
  async "paceline, limiter.fetch"({ fetch, url, count, cap, timeout, request = get }) {
    const limiter = createLimiter({ concurrency: cap, fetch, timeout });
    // Only here can an SDK keep its own retries, as the limiter tells it when not to use them.
    const worker = () => request(limiter.fetch, url, undefined, { keepsRetries: true });
    return rejected(await mapSettled(range(count), limiter, worker));
  },
  async "paceline, thrown errors"({ fetch, url, count, cap, timeout, request = get }) {
    const worker = (_item, _index, { signal }) => request(fetch, url, signal);
    return rejected(await mapSettled(range(count), cap, worker, { idempotent: true, timeout }));
  },
  "p-map + p-retry"({ fetch, url, count, cap, timeout, request = get }) {
    const send = () => request(fetch, url, deadline(timeout));
    return lostBy(() => pRetry(send, { retries: PEER_ATTEMPTS - 1 }), count, cap);
  },
  "p-map + AWS adaptive retry"({ fetch, url, count, cap, timeout, request = get }) {
    const strategy = new AdaptiveRetryStrategy(async () => PEER_ATTEMPTS);
    const send = () => request(fetch, url, deadline(timeout));
    return lostBy(() => adaptively(strategy, send), count, cap);
  },
};
