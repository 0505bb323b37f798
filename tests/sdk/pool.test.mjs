// The openai SDK over real sockets, with a pool of three servers behind it.
import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range } from "../support/scenario.mjs";

for (const stream of [false, true]) {
  test(`killing one of three servers loses nothing, and each sees only its own key (stream: ${stream})`, async (t) => {
    const vendors = range(3).map(() => mockVendor({ latency: 20, dialect: "openai" }));
    const servers = await Promise.all(vendors.map((vendor) => vendor.listen()));
    t.after(() => Promise.all(servers.slice(1).map((server) => server.close())));
    const pool = servers.map(({ url }, n) => ({
      name: `server ${n}`,
      url: `${url}/v${n}`,
      headers: n === 2 ? { "api-key": "secret-2" } : { authorization: `Bearer secret-${n}` },
    }));
    const limiter = createLimiter({ concurrency: 12, pool });
    const openai = new OpenAI({
      baseURL: pool[0].url,
      apiKey: "secret-0",
      organization: "secret-0",
      fetch: limiter.fetch,
    });
    async function ask(item, _index, { attempt }) {
      if (item === 60 && attempt === 1) await servers[0].close();
      const messages = [{ role: "user", content: `item ${item}` }];
      const answer = await openai.chat.completions.create({ model: "m", messages, stream });
      if (!stream) return answer.choices[0].message.content;
      const pieces = await Array.fromAsync(answer);
      return pieces.map(({ choices }) => choices[0]?.delta.content ?? "").join("");
    }

    const outcomes = await mapSettled(range(200), limiter, ask, { idempotent: true });

    assert.deepEqual(
      outcomes.filter(({ item, value }) => !value?.endsWith(`item ${item}`)),
      [],
    );
    vendors.forEach(({ requests }, n) => {
      const seen = requests.flatMap(({ url, headers }) =>
        `${url} ${JSON.stringify(headers)}`.match(/secret-\d/g),
      );
      assert.deepEqual([...new Set(seen)], [`secret-${n}`]);
      assert.ok(requests.every(({ path }) => path === `/v${n}/chat/completions`));
    });
  });
}
