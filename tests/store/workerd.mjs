import { join } from "node:path";
import { serveWorkers } from "../support/workerd.mjs";

/** `size` isolates of worker.mjs, and one more that is home to their Durable Object. */
export async function startWorkers(t, { size, limits, vendorUrl }) {
  const bindings = (id) => `bindings = [(name = "ID", text = "${id}"),
    (name = "LIMITS", json = ${JSON.stringify(JSON.stringify(limits))}),
    (name = "STORE", durableObjectNamespace = (className = "EvictableStore", serviceName = "home"))]`;
  const home = `${bindings("store")}, durableObjectStorage = (localDisk = "disk"),
    durableObjectNamespaces = [(className = "EvictableStore", uniqueKey = "s", enableSql = true)]`;
  const replicas = Array.from({ length: size }, (_, id) => [`w${id}`, bindings(id)]);
  const isolates = { ...Object.fromEntries(replicas), home };
  const script = join(import.meta.dirname, "worker.mjs");
  const workers = await serveWorkers(t, { script, isolates, vendorUrl });
  return replicas.map(([name]) => workers[name]);
}
