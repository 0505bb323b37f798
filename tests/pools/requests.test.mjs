// What each member is sent, and what a pool may be.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { createLimiter } from "paceline";
import { chat } from "../support/models.mjs";
import { pooled } from "../support/pool.mjs";
import { scenario } from "../support/scenario.mjs";

const EAST = { name: "east", url: "https://East.example.com:443/v1/?key=east-key&api-version=1" };
const WEST = {
  name: "west",
  url: "https://west.example.com/openai/v2?api-version=2",
  headers: { "api-key": "west-key" },
};
const CREDENTIALS = {
  authorization: "Bearer mine",
  cookie: "session=mine",
  "x-api-key": "mine",
  "openai-organization": "mine",
};

/** The request that `fetch` is given when the call is pinned to the member named `scope`. */
async function sent(scope, input, init, pool = [EAST, WEST]) {
  let request;
  const fetch = async (...args) => {
    request = new Request(...args);
    return new Response();
  };
  await createLimiter({ concurrency: 1, pool, fetch, scope }).fetch(input, init);
  const { url, method, headers } = request;
  return { url, method, headers: Object.fromEntries(headers), body: await request.text() };
}

const URL =
  "https://east.example.com/v1/chat?key=mine&access_token=mine&page_token=a%20b&keyword=c";
const INIT = {
  method: "POST",
  headers: { ...CREDENTIALS, "content-type": "application/json", "idempotency-key": "once" },
  body: "{}",
};

for (const [form, args] of Object.entries({
  "a URL and options": () => [URL, INIT],
  "a Request": () => [new Request(URL, INIT)],
  "a Request with a stream": () => [
    new Request(URL, { ...INIT, body: new Response("{}").body, duplex: "half" }),
  ],
})) {
  scenario(
    `another member gets its own prefix and key, and none of the caller's (${form})`,
    async () => {
      assert.deepEqual(await sent("west", ...args()), {
        url: "https://west.example.com/openai/v2/chat?page_token=a%20b&keyword=c&api-version=2",
        method: "POST",
        headers: {
          "api-key": "west-key",
          "content-type": "application/json",
          "idempotency-key": "once",
        },
        body: "{}",
      });
    },
  );
}

scenario("the member that the caller named keeps the caller's headers, under its own", async () => {
  const { headers, url } = await sent("west", "https://west.example.com/openai/v2", {
    headers: { "api-key": "mine", cookie: "mine" },
  });
  assert.deepEqual([url, headers], [WEST.url, { "api-key": "west-key", cookie: "mine" }]);
});

scenario("members with one URL each get only their own key", async () => {
  const url = "https://api.example.com";
  const pool = [
    { name: "a", url, headers: { authorization: "a" } },
    { name: "b", url, headers: { "x-api-key": "b" } },
  ];
  const { headers } = await sent("b", `${url}/chat`, { headers: pool[0].headers }, pool);
  assert.deepEqual(headers, { "x-api-key": "b" });
});

scenario("other URLs are untouched, however alike", async () => {
  for (const url of [
    "https://east.example.com/v10/chat",
    "https://east.example.com/v1/../admin",
    "https://east.example.com.invalid/v1/chat",
    "http://east.example.com/v1/chat",
  ]) {
    const request = await sent("west", url, { headers: CREDENTIALS });
    assert.deepEqual([request.url, request.headers], [new Request(url).url, CREDENTIALS]);
  }
});

scenario("no member's key is in an event, a stat, an outcome or an error", async () => {
  const { run, events, limiter } = pooled({ a: { quota: 2 }, b: { faults: () => 401 } });
  const outcomes = await run("limiter.fetch", 100);
  const all = inspect([events, limiter.stats(), outcomes], { depth: 9, maxArrayLength: 1e4 });
  assert.match(all, /SKIPPED/);
  assert.doesNotMatch(all, /secret/);
});

test("a pool that will not do is a TypeError that names the member, and quotes no key", () => {
  for (const [pool, message] of [
    ["east", /pool must be an array/],
    [[], /pool needs a member that is not a standby; it has none/],
    [[{ name: "a", standby: true }], /not a standby; it has "a"/],
    [[{ name: "a" }, { name: "a" }], /two members named "a"/],
    [[{ name: "a" }, {}], /pool\[1\]\.name must be/],
    [[null], /pool\[0\] must be an object/],
    [[{ name: "a", url: "/v1?key=secret" }], /the url of pool member "a" must be/],
    [[{ name: "a", url: "localhost:80" }], /the url of pool member "a" must be/],
    [[{ name: "a", url: "https://me:secret@a.invalid" }], /the url of pool member "a" must be/],
    [[{ name: "a", headers: { key: "secret\nx" } }], /the headers of pool member "a" must be/],
    [[{ name: "a", headers: { key: undefined } }], /the headers of pool member "a" must be/],
    [[{ name: "a", concurrency: 0 }], /the concurrency of pool member "a" must be/],
  ]) {
    const isRight = (error) =>
      error instanceof TypeError && message.test(error.message) && !/secret/.test(error.message);
    assert.throws(() => createLimiter({ concurrency: 1, pool }), isRight, String(message));
    const limiter = createLimiter({ concurrency: 1, pool: [{ name: "kept" }] });
    assert.throws(() => limiter.configure({ pool }), isRight, String(message));
    assert.deepEqual(
      limiter.stats().members.map(({ name }) => name),
      ["kept"],
    );
  }
});

scenario(
  "a member with its own key on the same URL gets none of the caller's account",
  async () => {
    const { post, vendors } = pooled({ a: {}, b: { member: { url: "https://a.invalid/v1" } } });
    const headers = { "openai-organization": "org-a" };
    await Promise.all([post("", { headers }), post("", { headers })]);
    const sent = vendors.a.requests.map((request) => new Headers(request.headers));
    assert.deepEqual(
      sent.map((it) => [it.get("authorization"), it.get("openai-organization")]),
      [
        ["Bearer secret-a", "org-a"],
        ["Bearer secret-b", null],
      ],
    );
  },
);

scenario("usage is priced for the deployment that served it", async () => {
  const at = (host, model) => ({ member: { url: `https://${host}.invalid/deployments/${model}` } });
  const budget = { limit: 1e6, price: ({ model }) => ({ mini: 1, large: 100 })[model] };
  const { post, limiter } = pooled({ a: at("a", "mini"), b: at("b", "large") }, { budget });
  const ask = async () => (await post("chat/completions", chat())).text();
  await Promise.all([ask(), ask()]);
  assert.equal(limiter.stats().spent, 101);
});

scenario("a field in another spelling, or a perScope that fails, names its member", async () => {
  assert.throws(
    () => pooled({ a: {}, b: { member: { standBy: true } } }),
    /"b" must be spelt standby/,
  );
  const perScope = (name) => ({ concurrency: new URL(name).port });
  assert.throws(() => pooled({ a: {} }, { perScope }), /perScope failed for pool member "a"/);
});

const SECRET = "q8Zr2LmX7vKd41TnB9sYw3HcE6uJp0Ga";
const PLAIN = [
  { name: "east", url: "https://east.example.com/v1" },
  { name: "west", url: "https://west.example.com/v1" },
];
const CHAT = `${PLAIN[0].url}/chat`;
const withBody = [PLAIN[0], { ...PLAIN[1], body: { model: "large", tier: { n: 1 } } }];

scenario(
  "a member's body replaces fields at the top, and leaves the rest as it is spelt",
  async () => {
    const rest = String.raw`"seed": 9007199254740993, "messages":[{"model":"a\\","b":"\",}"}]`;
    const body = `{ "model" : "small",${rest}}`;
    const headers = { "content-type": "application/json", "content-length": body.length };
    for (const args of [
      [CHAT, { method: "POST", headers, body }],
      [CHAT, { method: "POST", headers, body: new TextEncoder().encode(body) }],
      [new Request(CHAT, { method: "POST", headers, body }), undefined],
    ]) {
      const request = await sent("west", ...args, withBody);
      assert.equal(request.body, `{${rest},"model":"large","tier":{"n":1}}`);
      assert.deepEqual(request.headers, { "content-type": "application/json" });
    }
  },
);

scenario("usage is priced for the model of the member that served it", async () => {
  const budget = { limit: 1e6, price: ({ model }) => ({ m: 1, large: 100 })[model] };
  const { post, limiter } = pooled(
    { a: {}, b: { member: { body: { model: "large" } } } },
    { budget },
  );
  const ask = async () => (await post("chat/completions", chat())).text();
  await Promise.all([ask(), ask()]);
  assert.equal(limiter.stats().spent, 101);
});

test("a member's body must be an object whose fields have values", () => {
  for (const body of ["{}", [], null, { model: undefined }, { seed: 1n }]) {
    const pool = [{ ...PLAIN[0], body }];
    assert.throws(() => createLimiter({ concurrency: 1, pool }), /the body of pool member "east"/);
  }
});

scenario("a header that looks like a secret is not sent to another origin", async () => {
  const kept = {
    "x-request-id": crypto.randomUUID(),
    "anthropic-beta": "interleaved-thinking-2025-05-14",
  };
  const headers = {
    ...kept,
    "x-bf-vk": SECRET,
    "x-upstream": "Bearer abcdefgh",
    "x-vk": "sk-abcdefghij",
  };
  assert.deepEqual((await sent("west", CHAT, { headers }, PLAIN)).headers, kept);
});

for (const [name, query, init, pool = PLAIN] of [
  ["a parameter that looks like a secret", `?code=${SECRET}`, {}],
  ["a key in its body", "", { method: "POST", body: '{"query":"a","api_key":"mine"}' }],
  ["a key under any name in its body", "", { method: "POST", body: '{"vk":"sk-abcdefghij"}' }],
  ["a signed URL", "?X-Amz-Signature=abc", {}],
  [
    "a signed header",
    "",
    { headers: { authorization: "AWS4-HMAC-SHA256 Credential=a, Signature=b" } },
  ],
  [
    "a body that no field can be swapped into",
    "",
    { method: "POST", body: "model=small" },
    withBody,
  ],
]) {
  scenario(`a request with ${name} stays with its own member, as it is`, async () => {
    const { url, headers, body } = await sent("west", CHAT + query, init, pool);
    assert.deepEqual(
      [url, headers.authorization, body],
      [CHAT + query, init.headers?.authorization, init.body ?? ""],
    );
  });
}

scenario(
  "a request moves though its body has an id, or a message that speaks of a key",
  async () => {
    const body = JSON.stringify({
      user: SECRET,
      messages: [{ password: "a", content: "sk-abcdefghij" }],
    });
    assert.match((await sent("west", CHAT, { method: "POST", body }, PLAIN)).url, /west/);
  },
);

scenario("a request that is signed inside the wrapped fetch moves", async () => {
  const signed = [];
  async function fetch(url) {
    signed.push(url);
    return new Response("", { status: url.includes("east") ? 429 : 200 });
  }
  const { status } = await createLimiter({ concurrency: 1, pool: PLAIN, fetch }).fetch(CHAT);
  assert.deepEqual([status, signed], [200, [CHAT, `${PLAIN[1].url}/chat`]]);
});

scenario("Azure's responses go to a member's resource, with its key and deployment", async () => {
  const at = (name, deployment) => ({
    name,
    url: `https://${name}.example.com/openai/deployments/${deployment}`,
    headers: { "api-key": name },
  });
  const pool = [at("east", "small"), at("west", "large")];
  const ask = async (path, model) => {
    const init = {
      method: "POST",
      headers: { "api-key": "unused" },
      body: JSON.stringify({ model }),
    };
    const { url, headers, body } = await sent(
      "west",
      `https://east.example.com/openai/${path}`,
      init,
      pool,
    );
    return [url, headers["api-key"], JSON.parse(body).model];
  };
  for (const path of ["responses", "v1/responses"]) {
    assert.deepEqual(await ask(path, "small"), [
      `https://west.example.com/openai/${path}`,
      "west",
      "large",
    ]);
    assert.deepEqual(await ask(path, "other"), [
      `https://east.example.com/openai/${path}`,
      "east",
      "other",
    ]);
  }
});

scenario("a URL whose member has been removed is still the pool's", async () => {
  const urls = [];
  const fetch = async (url) => urls.push(url) && new Response();
  const limiter = createLimiter({ concurrency: 1, pool: PLAIN, fetch });
  limiter.configure({ pool: [PLAIN[1]] });
  limiter.configure({ pool: [PLAIN[1]] });
  await limiter.fetch(CHAT);
  assert.deepEqual(urls, [`${PLAIN[1].url}/chat`]);
});

test("a key in a member's URL is redacted wherever it is quoted", async () => {
  createLimiter({
    concurrency: 1,
    pool: [{ name: "a", url: "https://a.invalid/v1?key=plainwords" }],
  });
  const scopes = [];
  const limiter = createLimiter({ concurrency: 1, onEvent: ({ scope }) => scopes.push(scope) });
  await limiter.run(() => {}, { scope: "for plainwords" });
  assert.match(scopes[0], /^for \[redacted\]/);
});
