import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { afterEach, test } from "node:test";
import { createLimiter } from "paceline";
import { hosts, refusal, urlOf } from "../support/hosts.mjs";
import { failure, range, scenario } from "../support/scenario.mjs";

const original = globalThis.fetch;
const undos = [];
afterEach(() => {
  for (const undo of undos.splice(0)) undo();
  globalThis.fetch = original;
});

function network(answer) {
  const world = hosts(answer);
  globalThis.fetch = world.fetch;
  return world;
}

/** A limiter that is installed for the hosts `names`. `calls` counts the requests that it has had. */
function installed(concurrency, names, options) {
  const it = { calls: 0 };
  it.limiter = createLimiter({
    concurrency,
    maxAttempts: 3,
    perRequest: () => void it.calls++,
    ...options,
  });
  it.undo = it.limiter.install({ origins: names.map((name) => urlOf(name)) });
  undos.push(it.undo);
  return it;
}

const six = (host, fetcher = fetch) => Promise.all(range(6).map(() => fetcher(urlOf(host))));

scenario("only the origins that are named are limited, until the undo", async () => {
  const world = network();
  const { undo } = installed(2, ["a"]);
  await Promise.all([six("a"), six("b")]);
  assert.deepEqual([world.peak.a, world.peak.b], [2, 6]);
  undo();
  assert.equal(globalThis.fetch, world.fetch);
});

scenario("a string, a URL and a Request are all limited, and take call options", async () => {
  const world = network(() => refusal(1));
  const it = installed(1, ["a"]);
  const init = { paceline: { maxAttempts: 1 } };
  for (const input of ["HTTP://A.invalid:80", new URL(urlOf("a")), new Request(urlOf("a"))]) {
    await fetch(input, init);
  }
  assert.deepEqual([it.calls, world.sends.length], [3, 3]);
});

test("any other call reaches the global as it was made, and the global keeps its properties", () => {
  globalThis.fetch = Object.assign((...args) => args, { preconnect() {} });
  installed(1, ["a"]);
  for (const args of [
    [],
    [null],
    ["/relative"],
    ["http://a.invalid.invalid/"],
    ["http://a.invalid:81/"],
    ["https://a.invalid/", { method: "POST" }],
  ]) {
    assert.deepEqual(fetch(...args), args);
  }
  assert.equal(typeof fetch.preconnect, "function");
});

for (const origin of ["HTTP://A.Invalid", "http://a.invalid:80/", new URL("http://a.invalid")]) {
  scenario(`the ${typeof origin} ${origin} names the origin http://a.invalid`, async () => {
    const world = network();
    undos.push(createLimiter({ concurrency: 2 }).install({ origins: [origin] }));
    await six("a");
    assert.equal(world.peak.a, 2);
  });
}

test("bad origins are a TypeError that names them, and nothing is installed", () => {
  const { install } = createLimiter({ concurrency: 1 });
  const refuses = (options, message) =>
    assert.throws(() => install(options), { name: "TypeError", message });
  for (const options of [undefined, {}, { origins: [] }, { origins: urlOf("a") }]) {
    refuses(options, /^origins must be an array/);
  }
  refuses({ origin: [urlOf("a")] }, /^unknown option "origin"/);
  const paths = ["/v1", "?key=1", "#top"].map((rest) => `http://a.invalid${rest}`);
  const others = ["a.invalid", "localhost:80", "ws://a.invalid", "http://*.invalid", "", 1, null];
  for (const origin of [...paths, ...others, "http://user:secret@a.invalid"]) {
    refuses(
      { origins: [urlOf("b"), origin] },
      /^origins\[1\] must be an origin such as (?!.*secret)/,
    );
  }
  assert.equal(globalThis.fetch, original);
});

for (const order of ["012", "021", "102", "120", "201", "210"]) {
  scenario(`three limiters can be undone in the order ${order}, each more than once`, async () => {
    const world = network();
    const names = ["a", "b", "c"];
    const all = names.map((name) => installed(1, [name]));
    for (const index of order) {
      await Promise.all(names.map((name) => fetch(urlOf(name))));
      all[index].undo();
      all[index].undo();
    }
    assert.deepEqual(
      [...order].map((index) => all[index].calls),
      [1, 2, 3],
    );
    assert.equal(globalThis.fetch, world.fetch);
  });
}

scenario("of two limiters for one origin the later has it, until it is undone", async () => {
  network();
  const [earlier, later] = [installed(1, ["a"]), installed(1, ["a"])];
  await six("a");
  assert.deepEqual([earlier.calls, later.calls], [0, 6]);
  later.undo();
  await six("a");
  assert.deepEqual([earlier.calls, later.calls], [6, 6]);
});

scenario("a wrapper over the global sees each call once, and outlives the undo", async () => {
  const world = network(() => refusal(1));
  const first = installed(1, ["a"]);
  const [inner, seen] = [fetch, []];
  const wrapper = (url, init) => {
    seen.push(url);
    return inner(url, init);
  };
  globalThis.fetch = wrapper;
  await fetch(urlOf("a"));
  assert.deepEqual([seen.length, world.sends.length], [1, 3]);

  const second = installed(1, ["b"]);
  first.undo();
  await Promise.all([fetch(urlOf("a")), fetch(urlOf("b"))]);
  assert.deepEqual([first.calls, second.calls, world.sends.length], [1, 1, 7]);
  second.undo();
  assert.equal(globalThis.fetch, wrapper);
});

scenario("a client that has kept the global follows later installs and undos", async () => {
  network();
  const first = installed(1, ["a"]);
  const kept = fetch;
  first.undo();
  await six("a", kept);
  const second = installed(1, ["a"]);
  await six("a", kept);
  assert.deepEqual([first.calls, second.calls], [0, 6]);
});

scenario("requests that are waiting at the undo stay under the cap", async () => {
  const world = network();
  const { undo } = installed(2, ["a"]);
  const responses = six("a");
  undo();
  await responses;
  assert.deepEqual([world.peak.a, world.sends.length], [2, 6]);
});

const WRAPPERS = {
  "no wrapper": (inner) => inner,
  "a wrapper that changes the URL and the signal": (inner) => async (url, init) =>
    inner(`${await url}?traced`, { ...init, signal: AbortSignal.any([init.signal]) }),
};

for (const [name, wrap] of Object.entries(WRAPPERS)) {
  scenario(
    `limiter.fetch is limited once while any limiter is installed, with ${name}`,
    async () => {
      const world = network(() => refusal(1));
      const it = installed(1, ["a"]);
      globalThis.fetch = wrap(fetch);
      await it.limiter.fetch(urlOf("a"));
      await createLimiter({ concurrency: 1, maxAttempts: 3 }).fetch(urlOf("a"));
      assert.deepEqual([it.calls, world.sends.length], [1, 6]);
    },
  );
}

scenario(
  "a limiter's own fetch may call the global, and another origin's limiter applies",
  async () => {
    const world = network();
    const withToken = (...args) => fetch(urlOf("auth")).then(() => fetch(...args));
    const [api, auth] = [installed(3, ["a"], { fetch: withToken }), installed(1, ["auth"])];
    await six("a");
    assert.deepEqual([api.calls, auth.calls, world.peak.auth], [6, 6, 1]);
  },
);

scenario("a task's requests through the global are its own", async () => {
  const world = network(() => refusal(1));
  const { limiter } = installed(1, ["a"]);
  const task = async () => {
    throw await fetch(urlOf("a"));
  };
  await failure(limiter.run(task, { idempotent: true }));
  assert.equal(world.sends.length, 3);
});

test("without async context, limiter.fetch is still limited once", () => {
  const program = `
    const { getBuiltinModule } = process;
    process.getBuiltinModule = (name) => name === "node:async_hooks" ? undefined : getBuiltinModule(name);
    const { createLimiter } = await import("paceline");
    globalThis.fetch = async () => new Response("");
    let calls = 0;
    const limiter = createLimiter({ concurrency: 1, perRequest: () => void calls++ });
    limiter.install({ origins: ["http://a.invalid"] });
    const inner = fetch;
    for (const wrapper of [
      inner,
      async (url, init) => inner(await url, init),
      (url, init) => inner(new Request(url, init)),
    ]) {
      globalThis.fetch = wrapper;
      await limiter.fetch("http://a.invalid/");
    }
    process.stdout.write(String(calls));`;
  const options = { cwd: new URL("../..", import.meta.url), encoding: "utf8", timeout: 20_000 };
  const child = spawnSync(process.execPath, ["--input-type=module", "-e", program], options);
  assert.equal(child.stdout, "3", child.stderr);
});
