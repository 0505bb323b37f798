import { createLimiter } from "paceline";

export const runtime = "edge";

const storage = new AsyncLocalStorage();
const limiter = createLimiter({ concurrency: 1 });

/** Each queued task has to see its own submitter's value, not that of the task before it. */
export async function GET() {
  const submit = (name) => storage.run(name, () => limiter.run(async () => storage.getStore()));
  return Response.json(await Promise.all(["a", "b", "c"].map(submit)));
}
