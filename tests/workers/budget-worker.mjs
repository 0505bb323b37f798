import { createLimiter, mapSettled } from "paceline";
import { memoryCheckpoint } from "paceline/testing";

const limiter = createLimiter({ concurrency: 8, budget: { limit: 1e6 } });
const messages = [{ role: "user", content: "word ".repeat(100) }];
const init = { method: "POST", body: JSON.stringify({ model: "m", max_tokens: 100, messages }) };

async function ask(_item, _index, call) {
  return (await call.fetch("http://vendor/v1/chat/completions", init)).text();
}

export default {
  async fetch() {
    const job = { checkpoint: memoryCheckpoint(), job: "job", key: String };
    const done = [];
    for (const limit of [2100, 2100, 4100]) {
      const options = { ...job, budget: { limit } };
      const outcomes = await mapSettled([...Array(50).keys()], limiter, ask, options);
      done.push(outcomes.filter(({ ok }) => ok).length);
    }
    return Response.json(done);
  },
};
