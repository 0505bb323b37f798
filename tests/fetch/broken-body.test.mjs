import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { scenario, sleep } from "../support/scenario.mjs";

const ENDINGS = {
  whole: (controller) => controller.close(),
  reset: (controller) => controller.error(new TypeError("terminated")),
  silent: () => new Promise(() => {}),
};

/** Each body has one chunk, and then ends as its path says. */
function limiterOverBodies(options) {
  const fetch = async (url) => {
    const start = (controller) => controller.enqueue(new TextEncoder().encode("Hi"));
    const pull = (controller) => sleep(10).then(() => ENDINGS[url.slice(1)](controller));
    return new Response(new ReadableStream({ start, pull }));
  };
  return createLimiter({ concurrency: 2, timeout: 300, fetch, ...options });
}

/** As the AI SDK's `textStream` does. */
async function whateverArrives(response) {
  let text = "";
  try {
    for await (const part of (await response).body.pipeThrough(new TextDecoderStream())) {
      text += part;
    }
  } catch {
    // What was read so far is returned.
  }
  return text;
}

for (const isShared of [true, false]) {
  const on = isShared ? "the same limiter" : "another limiter";
  const settle = async (worker, options) => {
    const limiter = limiterOverBodies();
    const work = () => worker(limiter.fetch);
    return (await mapSettled([0], isShared ? limiter : 1, work, options))[0];
  };

  scenario(`a value made of a body that was reset is not done (${on})`, async () => {
    const { ok, kind, value } = await settle((fetch) => whateverArrives(fetch("/reset")));
    assert.deepEqual([ok, kind, value], [false, "transient", "Hi"]);
  });

  scenario(`a value made of a body that fell silent is a TIMEOUT (${on})`, async () => {
    const { reason } = await settle((fetch) => whateverArrives(fetch("/silent")));
    assert.equal(reason.code, "TIMEOUT");
  });

  scenario(`an idempotent worker whose body fell silent runs again (${on})`, async () => {
    const paths = ["/silent", "/whole"];
    const worker = (fetch) => whateverArrives(fetch(paths.shift()));
    const { ok, attempts } = await settle(worker, { idempotent: true });
    assert.deepEqual([ok, attempts.length], [true, 2]);
  });

  for (const path of ["/reset", "/silent"]) {
    scenario(`a later request makes up for the body of ${path} (${on})`, async () => {
      const worker = (fetch) =>
        whateverArrives(fetch(path)).then(() => whateverArrives(fetch("/whole")));
      assert.equal((await settle(worker)).ok, true);
    });

    scenario(`the body of ${path} does not matter if nobody reads it (${on})`, async () => {
      const worker = (fetch) => fetch(path).then(() => sleep(200));
      assert.equal((await settle(worker)).ok, true);
      await sleep(200);
    });
  }
}
