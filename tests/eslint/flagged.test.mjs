import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { lint, TYPESCRIPT } from "./tester.mjs";

const over = (call) => `await Promise.all(ids.map((id) => ${call}));`;

/** Each case is the request that the message names, and the code. */
const JAVASCRIPT = {
  "a direct request": [
    ["fetch", over("fetch(id)")],
    ["globalThis.fetch", over("globalThis.fetch(id).then((r) => r.json())")],
    ["fetch", "Promise.allSettled(ids.map(async (id) => (await fetch(id)).json()));"],
    ["fetch", "Promise.any(urls.map(fetch));"],
    ["fetch", over("retry(() => fetch(id))")],
    ["fetch", over("(async () => { await fetch(id); })()")],
    [
      "https.get",
      `import https from "node:https"; ${over("new Promise((r) => https.get(id, r))")}`,
    ],
  ],
  "a client": [
    ["axios.get", `import axios from "axios"; ${over("axios.get(id)")}`],
    ["web", `const web = require("axios").create(); ${over("web(id)")}`],
    ["k", `import k from "ky"; ${over("k(id).json()")}`],
    ["got.post", `const { got } = await import("got"); ${over("got.post(id).text()")}`],
    ["get", `import get from "node-fetch"; ${over("get(id)")}`],
    ["ask", `import { generateText as ask } from "ai"; ${over("ask({ prompt: id })")}`],
    ["ai_1.embed", `const ai_1 = require("ai"); ${over("(0, ai_1.embed)({ value: id })")}`],
    [
      "o.files.retrieve",
      `import O from "openai"; const o = new O(); ${over("o.files.retrieve(id)")}`,
    ],
    [
      "x.chat.completions.create",
      `async function f(x) { ${over("x.chat.completions.create(id)")} }`,
    ],
    ["client.getUser", `async function f(client) { ${over("client.getUser(id)")} }`],
    ["this.client.get", `class A { async f() { ${over("this.client.get(id)")} } }`],
    [
      "this.#pay.charges.capture",
      `import S from "stripe"; class A { #pay; constructor() { this.#pay = new S(); }
       f() { return Promise.all(ids.map(async (id) => await this.#pay.charges.capture(id))); } }`,
    ],
    [
      "client.users.info",
      `import V from "vendor"; const client = new V(); ${over("client.users.info(id)")}`,
    ],
    [
      "c.invoke",
      `import { ChatOpenAI as C } from "@langchain/openai"; const c = new C(); ${over("c.invoke(id)")}`,
    ],
    [
      "this.api.get",
      `class A { get api() { return make(); } async f() { ${over("this.api.get(id)")} } }`,
    ],
    ["prompt.pipe(m).invoke", over("prompt.pipe(m).invoke(id)")],
    ["uploadFile", `import { uploadFile } from "./files.js"; ${over("uploadFile(id)")}`],
    ["store.send", over("store.send(new GetObjectCommand(id))")],
    ["model.invoke", over("model.invoke(id)")],
    ["getUser", `import { getUser } from "./api.js"; ${over("getUser(id)")}`],
    ["fetchUser", 'import { fetchUser } from "./users.js"; Promise.all(ids.map(fetchUser));'],
  ],
  "a local function": [
    ["fetch", `const make = () => ({ one: (x) => fetch(x) }), a = make(); ${over("a.one(id)")}`],
    ["fetch", "Promise.all(ids.map(get)); function get(id) { return fetch(id); }"],
    ["fetch", `const a = (x) => b(x), b = (x) => (x ? a(x - 1) : fetch(x)); ${over("a(id)")}`],
    ["fetch", `const users = { get(id) { return fetch(id); } }; ${over("users.get(id)")}`],
    ["fetch", `const get = withRetry((id) => fetch(id)); ${over("get(id)")}`],
    [
      "fetch",
      `class A { get(id) { return fetch(id); } }
       class B extends A { f() { return Promise.all(ids.map(this.get.bind(this))); } }`,
    ],
    ["fetch", `class A { one(id) { return fetch(id); } } const a = new A(); ${over("a.one(id)")}`],
  ],
  "each way to make the list": [
    ["fetch", "Promise.all(Array.from(ids, (id) => fetch(id)));"],
    ["fetch", "Promise.all(Array.from({ length: pages }, (_, page) => fetch(page)));"],
    ["fetch", "Promise.all(ids.flatMap((id) => [fetch(id), fetch(id + 1)]));"],
    ["fetch", "Promise.all([a, b].flatMap((x) => x.ids.map((id) => fetch(id))));"],
    ["fetch", "Promise.all(Object.entries(all).map(([, url]) => fetch(url)));"],
    ["fetch", "Promise.all([first(), ...ids.map((id) => fetch(id))]);"],
    ["fetch", "Promise.all(ids?.map((id) => fetch(id)).filter(Boolean) ?? []);"],
    ["fetch", "Promise.all(_.map(ids, (id) => fetch(id)));"],
    ["fetch", "Promise.all(ids.slice(1).map((id) => fetch(id)));"],
    ["fetch", "Promise.all(ids.slice(0, -1).map((id) => fetch(id)));"],
    ["fetch", "Promise.all(chunk(ids, 10).map((batch) => fetch(batch)));"],
    ["fetch", `const ids = ["a", ...more]; ${over("fetch(id)")}`],
    ["fetch", `const ids = ["a"]; for (const x of xs) ids.push(x); ${over("fetch(id)")}`],
    ["fetch", `const ids = []; fill(ids); ${over("fetch(id)")}`],
    ["fetch", `async function f(ids = []) { if (ids.length === 0) throw e; ${over("fetch(id)")} }`],
    ["fetch", `async function f(ids = ["a"]) { ${over("fetch(id)")} }`],
  ],
  "a variable or a loop": [
    ["fetch", "const all = ids.map((id) => fetch(id)); const same = all; Promise.all(same);"],
    ["fetch", "const all = []; for (const id of ids) all.push(fetch(id)); Promise.all(all);"],
    ["fetch", "const all = []; ids.forEach((id) => { all.push(fetch(id)); }); Promise.all(all);"],
    ["fetch", "const all = []; for (let i = 0; i < n; i++) all[i] = fetch(i); Promise.all(all);"],
    [
      "fetch",
      "const m = new Map(); for (const k in o) m.set(k, fetch(k)); Promise.all(m.values());",
    ],
    ["api.get", "const a = []; while (more()) { const r = api.get(); a.push(r); } Promise.all(a);"],
    ["fetch", "const start = () => ids.map((id) => fetch(id)); Promise.all(start());"],
  ],
  "a limiter that does not cover the request": [
    ["fetch", over("limit(() => read(id)).then(() => fetch(id))")],
    ["fetch", "limit(() => Promise.all(ids.map((id) => fetch(id))));"],
    ["fetch", over("limiter.with({ priority: 1 }, () => fetch(id))")],
    ["fetch", "Promise.all(ids.map(async (id) => { await fetch(id); await lock.acquire(); }));"],
  ],
};

const TYPED = {
  "TypeScript syntax": [
    ["fetch", "Promise.all(ids!.map((id) => fetch(id)!) as Promise<Response>[]);"],
    [
      "o.files.list",
      `import type O from "openai"; async function f(o: O) { ${over("o.files.list(id)")} }`,
    ],
    [
      "this.gh.request",
      `import { Octokit } from "octokit";
       class A { constructor(private gh: Octokit) {} async f() { ${over("this.gh.request(id)")} } }`,
    ],
    ["crm.get", `async function f({ crm }: { crm: CrmClient }) { ${over("crm.get(id)")} }`],
    ["web.get", `import web = require("axios"); ${over("web.get(id)")}`],
    ["fetch", `function g(a: 1): any; function g(a: any) { return fetch(a); } ${over("g(id)")}`],
  ],
};

for (const [groups, parsers] of [
  [JAVASCRIPT, [{}, TYPESCRIPT]],
  [TYPED, [TYPESCRIPT]],
]) {
  for (const [group, cases] of Object.entries(groups)) {
    describe(`reported once, with its request: ${group}`, () => {
      for (const [request, code] of cases) {
        test(code, () => {
          for (const parser of parsers) {
            const named = lint(code, parser).map(({ message }) => message.split("`")[1]);
            assert.deepEqual(named, [request]);
          }
        });
      }
    });
  }
}
