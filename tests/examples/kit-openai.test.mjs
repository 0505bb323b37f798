import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { classify } from "paceline";
import { mockVendor } from "paceline/testing";
import { examples } from "./tools.mjs";

const { OpenAI } = createRequire(join(examples, "package.json"))("openai");
const PROMPT = { model: "any", messages: [{ role: "user", content: "héllo 😀" }] };

for (const transport of ["fetch", "HTTP"]) {
  async function connect(t, options) {
    const vendor = mockVendor({ dialect: "openai", ...options });
    const server = transport === "HTTP" ? await vendor.listen() : undefined;
    t.after(() => server?.close());
    const { url, fetch } = server ?? vendor;
    return new OpenAI({ apiKey: "unused", baseURL: url, fetch, maxRetries: 0 }).chat.completions;
  }

  test(`over ${transport}, the openai SDK gets the same completion whole and streamed`, async (t) => {
    const completions = await connect(t, { stream: { chunks: 5, every: 1 } });
    const whole = await completions.create(PROMPT);
    assert.equal(whole.choices[0].message.content, "Echo: héllo 😀");
    assert.ok(whole.usage.total_tokens > 0);
    assert.equal(await completions.stream(PROMPT).finalContent(), "Echo: héllo 😀");
  });

  test(`over ${transport}, each of the vendor's refusals is classified as it is meant`, async (t) => {
    for (const dialect of ["openai", "anthropic"]) {
      for (const [kind, options] of Object.entries({
        throttled: { faults: [{ status: 429, waitMs: 1000 }] },
        quota: { quota: 0 },
        permanent: { limits: [{ tokens: 1 }] },
        transient: { faults: ["reset"] },
      })) {
        const completions = await connect(t, { ...options, dialect });
        const error = await completions.create(PROMPT).catch((thrown) => thrown);
        assert.equal((await classify(error)).kind, kind, `${dialect}: ${error.message}`);
      }
    }
  });
}
