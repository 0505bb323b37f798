import { once } from "node:events";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import { batch } from "./batch.mjs";

if (isMainThread) {
  const inThread = async () => (await once(new Worker(import.meta.filename), "message"))[0];
  const reports = await Promise.all([batch(), inThread(), inThread()]);
  console.log(JSON.stringify([...reports, await batch()]));
} else {
  parentPort.postMessage(await batch());
}
