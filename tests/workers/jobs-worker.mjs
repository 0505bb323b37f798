import { createLimiter, mapLimit, mapSettled, packed } from "paceline";
import { memoryCheckpoint } from "paceline/testing";

const limiter = createLimiter({ concurrency: 3 });
const get = async ({ fetch }, path) => (await fetch(`http://127.0.0.1/${path}`)).text();

async function* slowly(count) {
  for (let item = 0; item < count; item++) yield await scheduler.wait(30).then(() => item);
}

const routes = {
  async steps() {
    const options = { checkpoint: memoryCheckpoint(), job: "job", key: String };
    let runs = 0;
    const worker =
      (isBroken) =>
      async (item, _index, { step }) => {
        const text = await step("get", (call) => get(call, `${item}/${runs++}`));
        return step("use", () => (isBroken ? JSON.parse("{") : text));
      };
    await mapSettled([1, 2], limiter, worker(true), options);
    return [await mapLimit([1, 2], limiter, worker(false), options), runs];
  },
  add: () =>
    mapLimit(
      [1],
      limiter,
      async (page, _index, call) => {
        await get(call, page);
        if (page < 4) for (const link of [1, 2 * page, 2 * page + 1]) call.add(link);
        return page;
      },
      { key: String },
    ).then((pages) => pages.sort()),
  async packs() {
    const worker = packed(
      async (items, call) => {
        await get(call, items);
        if (items.includes(5)) throw Object.assign(new Error("bad item"), { status: 400 });
        return items;
      },
      { size: 8 },
    );
    const outcomes = await mapSettled(slowly(10), limiter, worker, { idempotent: true });
    return outcomes.map(({ value }) => value ?? "failed");
  },
};

export default {
  fetch: async (request) => Response.json(await routes[new URL(request.url).pathname.slice(1)]()),
};
