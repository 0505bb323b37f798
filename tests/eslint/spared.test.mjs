import { RuleTester } from "eslint";
import { NAME, rule, TYPESCRIPT } from "./tester.mjs";

const over = (call) => `await Promise.all(ids.map((id) => ${call}));`;
const fetching = (list) => `await Promise.all(${list}.map((id) => fetch(id)));`;

const BOUNDED = [
  "Promise.all([fetch(a), fetch(b)]);",
  fetching('["a", "b"]'),
  `const ids = Object.freeze(["a", "b"]); ${fetching("ids.filter(Boolean)")}`,
  `const urls = { a: 1, b: 2 }; ${fetching("Object.values(urls)")}`,
  `const ids = ["a"]; if (more) ids.push("b"); ${fetching("ids")}`,
  `import { REGIONS } from "./regions.js"; ${fetching("REGIONS")}`,
  `class A { ids = [1, 2]; async f() { ${fetching("this.ids")} } }`,
  fetching("Object.keys(config.mcpServers)"),
  fetching("ids.slice(0, 5)"),
  fetching("ids.slice(-5)"),
  fetching("[...Array(3).keys()]"),
  "Promise.all(Array.from({ length: 4 }, (_, page) => fetch(page)));",
  `async function f(ids) { if (ids.length > 10) throw new Error(); ${fetching("ids")} }`,
  `async function f(ids) { ${fetching("ids")} } f([1, 2]); f(all.slice(0, 3));`,
  "const all = []; for (let i = 0; i < 3; i++) all.push(fetch(i)); Promise.all(all);",
  "const all = []; if (a) all.push(fetch(a)); all.push(fetch(b)); Promise.all(all);",
  "for (const x of xs) { const all = []; all.push(fetch(x)); Promise.all(all); }",
];

const CHUNKS = [
  `for (let i = 0; i < n; i += size) { const part = ids.slice(i, i + size); ${fetching("part")} }`,
  `for (const part of _.chunk(ids, 10)) ${fetching("part")}`,
  `const parts = chunkArray(ids, 10); for (const i in parts) ${fetching("parts[i]")}`,
  `const parts = []; while (ids.length) parts.push(ids.splice(0, 5));
   for (const part of parts) ${fetching("part")}`,
  `export async function send(batch) { ${fetching("batch")} }`,
  `let held = []; for (const x of xs) { held.push(x);
   if (held.length >= 10) { ${fetching("held")} held = []; } }`,
  `let all = []; for (const id of ids) { all.push(fetch(id));
   if (all.length >= n) await Promise.all(all.splice(0)); } await Promise.all(all);`,
  `const a = []; for (let j = i; j < Math.min(i + 5, n); j++) a.push(fetch(j)); Promise.all(a);`,
];

const NO_REQUEST = [
  over("id * 2"),
  `import { PromptTemplate } from "@langchain/core/prompts"; const p = PromptTemplate.fromTemplate(t);
   ${over("p.invoke(id)")}`,
  `import { readFile } from "node:fs/promises"; ${over("readFile(id)")}`,
  `import { generateId, tool } from "ai"; ${over("tool({ id: generateId(), run: () => fetch(id) })")}`,
  `import axios from "axios"; ${over("axios.isAxiosError(id)")}`,
  over("() => fetch(id)"),
  over('id.on("change", () => fetch(id))'),
  over("cacheClient.get(id)"),
  over("client.close(id)"),
  `const client = new Map(); ${over("client.get(id)")}`,
  `const api = { get: (id) => id }; ${over("api.get(id)")}`,
  `const fetchName = async (id) => names[id]; ${over("fetchName(id)")}`,
  `const a = (x) => b(x), b = (x) => a(x); ${over("a(id)")}`,
  "Promise.all(clients.map((client) => client.send(text)));",
  "const all = []; for (const id of ids) all.push(parse(await fetch(id))); Promise.all(all);",
  `const fetch = (id) => id; ${over("fetch(id)")}`,
  `async function f(fetch) { ${over("fetch(id)")} }`,
  `import Promise from "bluebird"; ${over("fetch(id)")}`,
  `import get from "got"; { const get = String; ${over("get(id)")} }`,
  "let a = b, b = a; class C extends C {} Promise.all(a); Promise.all(); new C().x();",
];

const PACELINE = 'import { createLimiter, mapLimit } from "paceline"; const l = createLimiter(o);';
const LIMITED = [
  `import { gate } from "./limits.js"; ${over("gate(() => fetch(id))")}`,
  over("pool.run(() => fetch(id))"),
  `class Semaphore { use(f) { return later(f); } } const s = new Semaphore();
   ${over("s.use(() => fetch(id))")}`,
  `import p from "p-limit"; const few = p(4); ${over("few(() => fetch(id))")}`,
  `import Q from "p-queue"; const q = new Q(o); ${over("q.add(() => fetch(id))")}`,
  `const B = require("bottleneck"); const get = new B().wrap((x) => fetch(x)); ${over("get(id)")}`,
  `import each from "p-map"; ${over("each(id.urls, (url) => fetch(url), o)")}`,
  `import p from "p-limit"; const few = p(4); const slowly = (f) => few(f);
   ${over("slowly(() => fetch(id))")}`,
  `class A { async f() { ${over("this.semaphore.use(() => fetch(id))")} } }`,
  "Promise.all(ids.map(async (id) => { const done = await s.acquire(); await fetch(id); done(); }));",
  "Promise.all(ids.map(async (id) => { await rateLimiter.wait(); return fetch(id); }));",
  `${PACELINE} ${over("l.run(() => fetch(id))")}`,
  `${PACELINE} ${over("l.fetch(id)")}`,
  `${PACELINE} const { fetch } = l; ${over("fetch(id)")}`,
  `${PACELINE} mapLimit(xs, 8, async (ids, _, c) => { ${over("c.fetch(id)")} });`,
  `${PACELINE} l.run(async ({ run }) => { ${over("run(() => fetch(id))")} });`,
  `async function f(call) { ${over("call.fetch(id)")} }`,
  `${PACELINE} import O from "openai"; const client = new O({ fetch: l.fetch });
   ${over("client.responses.create(id)")}`,
  `${PACELINE} import { generateText } from "ai"; const p = createOpenAI({ fetch: l.fetch });
   ${over('generateText({ model: p("m"), prompt: id })')}`,
  `${PACELINE} globalThis.fetch = l.fetch; ${over("fetch(id)")}`,
  `${PACELINE} l.install({ origins }); ${over("fetch(id)")}`,
  `const work = async () => { while (ids.length) await fetch(ids.pop()); };
   Promise.all(Array.from({ length: Math.min(n, ids.length) }, work));`,
  `const all = [], busy = new Set(); for (const id of ids) { const p = fetch(id); all.push(p);
   busy.add(p); if (busy.size >= n) await Promise.race(busy); } await Promise.all(all);`,
];

const TYPED = [
  `const ids = ["a", "b"] as const; ${fetching("ids")}`,
  `enum Region { East, West } ${fetching("Object.values(Region)")}`,
  `export async function f(ids: readonly [string, string]) { ${fetching("ids")} }`,
  `import type { Limiter } from "paceline"; async function f(l: Limiter) { ${over("l.fetch(id)")} }`,
  `import type { Call } from "paceline"; async function f({ run }: Call) { ${over("run(() => fetch(id))")} }`,
];

const untyped = [...BOUNDED, ...CHUNKS, ...NO_REQUEST, ...LIMITED];
const typed = [...untyped, ...TYPED].map((code) => ({ code, ...TYPESCRIPT }));
new RuleTester().run(NAME, rule, { valid: [...untyped, ...typed], invalid: [] });
