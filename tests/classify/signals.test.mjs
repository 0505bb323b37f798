import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { classify } from "paceline";
import { assertBackend } from "../support/scenario.mjs";

// Model-labelled cases, assembled from each provider's documents, source and public reports.
const cases = JSON.parse(
  readFileSync(new URL("../fixtures/signals.json", import.meta.url), "utf8"),
);

const asText = (body) => (typeof body === "object" ? JSON.stringify(body) : body);

const FORMS = {
  "plain data": ({ status, headers, body }) => ({ status, headers, body }),
  "text under upper-case header names": ({ status, headers, body }) => ({
    status,
    headers: Object.entries(headers).map(([name, value]) => [name.toUpperCase(), value]),
    body: asText(body),
  }),
  "a Response": ({ status, headers, body, note }) =>
    note !== "needs-2xx-body" && new Response(asText(body), { status, headers }),
  "the cause of a thrown error": ({ status, headers, body }) =>
    status >= 400 &&
    new Error("Wrapped", { cause: Object.assign(new Error("No"), { status, headers, body }) }),
};

for (const zone of ["UTC", "America/New_York", "Asia/Kathmandu"]) {
  for (const [form, build] of Object.entries(FORMS)) {
    test(`every provider case agrees as ${form}, in ${zone}`, async () => {
      process.env.TZ = zone;
      assert.equal(new Date(2026, 0).getTimezoneOffset() === 0, zone === "UTC");
      assertBackend();
      for (const signal of cases) {
        const input = build(signal);
        if (!input) continue;
        const { reason, ...verdict } = await classify(input, { now: Date.parse(signal.now) });
        assert.deepEqual(verdict, signal.expect, `${signal.id}: ${reason}`);
      }
    });
  }
}
