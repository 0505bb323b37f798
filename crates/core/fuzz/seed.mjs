// Starts the fuzzer's corpus from the provider cases, which reach every parser.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";

const signals = new URL("../../../tests/fixtures/signals.json", import.meta.url);
const corpus = new URL("corpus/classify/", import.meta.url);

mkdirSync(corpus, { recursive: true });
for (const { id, now, status, headers, body = "" } of JSON.parse(readFileSync(signals, "utf8"))) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const parts = [status, Date.parse(now), lines.join("\n"), text];
  writeFileSync(new URL(id, corpus), parts.join("\0"));
  writeFileSync(new URL(`${id}-thrown`, corpus), [...parts, `message: ${text}`].join("\0"));
}
