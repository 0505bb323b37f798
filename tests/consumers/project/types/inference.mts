import {
  type BatchOptions,
  backend,
  type Checkpoint,
  classify,
  createLimiter,
  type Kind,
  type Limiter,
  mapLimit,
  mapSettled,
  mapStream,
  type Outcome,
  PacelineError,
  packed,
} from "paceline";
import { mockVendor } from "paceline/testing";
import type { Shared } from "./required.cjs";

/** True only of identical types, so `any` does not pass. */
type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [never]): void;
};

declare const ids: readonly number[];
declare const lines: AsyncIterable<string>;
const limiter = createLimiter({ concurrency: 4, fetch: mockVendor().fetch });

typeOf(await mapLimit(ids, 4, async (id) => `${id}`)).is<string[]>();
typeOf(await mapLimit(lines, limiter, (line) => line.length)).is<number[]>();
typeOf(await mapLimit(new Map([["a", 1]]), 4, ([, count]) => count)).is<number[]>();
typeOf(await mapLimit(ids, 4, (id) => (id ? Promise.resolve(id) : null))).is<(number | null)[]>();
typeOf(await mapLimit(ids, 4, (_, __, call) => mapLimit(lines, call, Number))).is<number[][]>();
typeOf(await limiter.run(async ({ attempt }) => attempt > 1)).is<boolean>();
typeOf(await limiter.fetch("https://example.com", { paceline: { cost: 5 } })).is<Response>();
typeOf((await classify(new Error())).kind).is<Kind>();
typeOf(backend()).is<"native" | "wasm">();
limiter.fetch satisfies typeof fetch;
limiter satisfies Shared["limiter"];

for (const outcome of await mapSettled(ids, 4, async (id) => ({ id }))) {
  typeOf(outcome).is<Outcome<number, { id: number }>>();
  typeOf(outcome.item).is<number>();
  outcome satisfies PromiseSettledResult<{ id: number }>;
  // @ts-expect-error: only a fulfilled outcome has a value.
  outcome.value;
  if (outcome.ok) typeOf(outcome.value).is<{ id: number }>();
  else typeOf(outcome.kind).is<Exclude<Kind, "ok">>();
  if (outcome.status === "fulfilled") typeOf(outcome.value).is<{ id: number }>();
  else if (outcome.reason instanceof PacelineError) outcome.reason satisfies Shared["error"];
}

for await (const outcome of mapStream(lines, 4, async (line) => [line], { ordered: true })) {
  typeOf(outcome).is<Outcome<string, string[]>>();
}

await mapLimit(lines, 4, Number, {
  key(line) {
    typeOf(line).is<string>();
    return line;
  },
  onEvent(event) {
    if (event.type === "pause") typeOf(event.waitMs).is<number>();
  },
});

const settled = await mapSettled(ids, 4, String);
typeOf(settled.filter((outcome) => outcome.ok).map(({ value }) => value)).is<string[]>();

declare const checkpoint: Checkpoint;
declare const passedOn: BatchOptions<number>;
await mapLimit(ids, 4, String, { checkpoint, job: "job", key: (id) => id.toFixed() });
await mapLimit(ids, 4, String, {
  checkpoint: ids[0] ? checkpoint : undefined,
  job: "",
  key: String,
});
await mapLimit(ids, 4, String, { ...passedOn, job: "job" });
// @ts-expect-error: a checkpoint needs a key.
mapLimit(ids, 4, String, { checkpoint, job: "job" });
// @ts-expect-error: and a job.
mapStream(ids, 4, String, { checkpoint, key: String });

// @ts-expect-error: the limit has no default.
mapLimit(ids, String);
// @ts-expect-error: nor may it be text.
mapLimit(ids, "4", String);
// @ts-expect-error: the worker must take the items.
mapLimit(ids, 4, (id: string) => id);
// @ts-expect-error: a misspelt option.
mapLimit(ids, 4, String, { idempotant: true });
// @ts-expect-error: only a stream can be ordered.
mapSettled(ids, 4, String, { ordered: true });
// @ts-expect-error: a limiter needs a cap.
createLimiter({ requestsPerSecond: 5 });

const pooled = createLimiter({
  concurrency: 4,
  pool: [
    { name: "east", url: "https://east.example.com", client: { region: 1 } },
    { name: "spare", standby: true, client: { region: 2 } },
  ],
});
typeOf(await pooled.run(({ member }) => member.client.region)).is<number>();
typeOf(await mapLimit(ids, pooled, (_, __, { member }) => member.client.region)).is<number[]>();
typeOf(await limiter.run(({ member }) => member)).is<undefined>();
pooled satisfies Limiter;
// @ts-expect-error: a member has a name.
createLimiter({ concurrency: 4, pool: [{ url: "https://east.example.com" }] });

const stepped = await mapLimit(ids, pooled, async (id, _index, call) => {
  call.add(id + 1);
  // @ts-expect-error: only an item can be added.
  call.add("text");
  return call.step("region", async ({ member }) => [member.client.region]);
});
typeOf(stepped).is<number[][]>();
await mapLimit(["home"], 4, (url, _index, { add }) => add(`${url}/next`), { key: (url) => url });
// @ts-expect-error: a task has no batch to add to.
limiter.run((call) => call.add(1));

const lengths = packed(async (texts: string[]) => texts.map(({ length }) => length), { size: 8 });
typeOf(await mapLimit(lines, limiter, lengths, { cost: (text) => text.length })).is<number[]>();
typeOf(await mapLimit(lines, pooled, lengths)).is<number[]>();
const some = packed((texts: string[]) => texts.map((text) => text || new RangeError()), {
  size: 8,
});
typeOf(await mapSettled(lines, 4, some)).is<Outcome<string, string>[]>();
typeOf(
  await mapLimit(
    ids,
    4,
    packed((pack) => pack.map((id) => [id]), { size: 8 }),
  ),
).is<number[][]>();
const regions = await mapLimit(
  ids,
  pooled,
  packed((pack, { member }) => pack.map(() => member.client.region), { size: 8 }),
);
typeOf(regions).is<number[]>();
const people = packed((pack: number[]) => pack.map(() => ({ name: "", message: "" })), { size: 8 });
typeOf(await mapLimit(ids, 4, people)).is<{ name: string; message: string }[]>();
// @ts-expect-error: the worker must take the items.
mapLimit(ids, 4, lengths);
// @ts-expect-error: and give an array.
packed((texts: string[]) => texts.length, { size: 8 });
