import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { after, describe, test } from "node:test";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { classify } from "paceline";
import { fakeClock, mockVendor } from "paceline/testing";
import { range } from "../support/scenario.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";
import { errorOf } from "./clients.mjs";

const page = readFileSync(new URL("../../docs/recipes.md", import.meta.url), "utf8");
const recipes = [...page.matchAll(/^## (.+)\n[^#]*?```ts\n([\s\S]*?)```/gm)];

/** Under node_modules, where imports resolve and nothing is tracked. */
const folder = new URL("../node_modules/.recipes/", import.meta.url);
mkdirSync(folder, { recursive: true });
after(() => rmSync(folder, { recursive: true }));

const refusal = {
  status: 429,
  headers: { "retry-after-ms": 1 },
  body: { error: { message: "No" } },
};

/** What each recipe leaves to its reader, pointed at the server on `url`. */
function supplies(name, url) {
  const { hostname: host, port } = new URL(url);
  const apiKey = "test-key";
  const options = {
    "Google Gen AI": { apiKey, httpOptions: { baseUrl: url } },
    Stripe: { host, port, protocol: "http", telemetry: false },
    "AWS SDK v3": {
      endpoint: url,
      region: "us-east-1",
      credentials: { accessKeyId: "test", secretAccessKey: "test" },
      defaultsMode: "standard",
      requestHandler: new NodeHttpHandler(),
    },
  };
  return { apiKey, baseURL: url, options: options[name] ?? { apiKey, baseURL: url } };
}

/** Runs the recipe as written, and gives the one function that it exports. */
async function load(name, code, url) {
  const key = `recipe ${name} at ${url}`;
  globalThis[key] = supplies(name, url);
  const declared = /^declare const (\w+):.*$/gm;
  const module = stripTypeScriptTypes(
    code.replace(declared, `const { $1 } = globalThis["${key}"];`),
  );
  const file = new URL(`${key.replace(/\W/g, "-")}.mjs`, folder);
  writeFileSync(file, module);
  return Object.values(await import(file))[0];
}

test("every block on the page is a recipe", () => {
  assert.equal(recipes.length, page.split("```ts").length - 1);
});

describe("a call that is always refused is sent 3 times", { concurrency: true }, () => {
  for (const [, name, code] of recipes) {
    test(name, async (t) => {
      const { url, requests } = await scriptedServer(t, refusal);
      const bounded = code.replace("createLimiter({", "createLimiter({ maxAttempts: 3,");
      const call = await load(name, bounded, url);
      const { kind } = await classify(await errorOf(call("a")));
      assert.deepEqual([kind, requests.length], ["throttled", 3]);
      if (name === "Stripe") assert.ok(requests[0].headers["idempotency-key"]);
    });
  }
});

for (const name of ["openai", "Anthropic", "Stripe"]) {
  test(`the ${name} recipe gives up on no call that waits an hour for its turn`, async (t) => {
    const [, , code] = recipes.find((recipe) => recipe[1] === name);
    const call = await load(name, code, "http://api.invalid");
    const clock = fakeClock();
    t.after(clock.restore);
    // Any answer will do, as long as the request was sent.
    const vendor = mockVendor({ latency: 240_000, faults: () => 400 });
    t.mock.method(globalThis, "fetch", vendor.fetch);
    await clock.run(Promise.all(range(1000).map(() => errorOf(call("a")))), { within: 1e8 });
    assert.deepEqual([vendor.count(400), clock.elapsed > 3_600_000], [1000, true]);
  });
}
