import assert from "node:assert/strict";
import { test } from "node:test";
import { fakeClock } from "paceline/testing";
import { assertBackend, assertWithin } from "../support/scenario.mjs";
import { BOTTLENECKS, LATENCIES, SHAPES, traffic } from "../support/traffic.mjs";

const latencies = Object.keys(LATENCIES);
const cases = Object.keys(BOTTLENECKS).flatMap((bottleneck) =>
  Object.keys(SHAPES)
    // A provider's own limits are met through `fetch`.
    .filter((shape) => !(shape.includes("task") && bottleneck.includes("limit")))
    .map((shape) => ({ bottleneck, shape })),
);

for (const [index, { bottleneck, shape }] of cases.entries()) {
  // The two kinds of limit share the shapes between them, to keep the suite quick.
  if (bottleneck.includes("limit") && index % 2 === 1) continue;
  const latency = latencies[index % latencies.length];
  // A longer agent is given longer, and needs as many of its deadlines to be judged by.
  const scale = shape.includes("20 steps") ? 4 : 1;
  const options = { bottleneck, shape, latency, deadline: 3000 * scale, duration: 45_000 * scale };

  const name = `${shape} under ${bottleneck}, with ${latency} latency`;
  test(`${name}: at 2x and 10x, 0.9 of what fits is served and under 5% wasted; at 0.6x, none is refused`, async (t) => {
    assertBackend();
    const clock = fakeClock({ seed: index });
    t.after(clock.restore);
    const at = (load) => clock.run(traffic({ ...options, load }), { within: 1e6 });
    assert.equal((await at(0.6)).refused, 0);
    for (const load of [2, 10]) {
      const { goodput, waste, atOnce, refused } = await at(load);
      const [served, wasted, prompt] = [goodput, waste, atOnce / refused].map((it) =>
        it.toFixed(3),
      );
      t.diagnostic(`${load}x: served ${served}, wasted ${wasted}, refusals at once ${prompt}`);
      assertWithin(goodput, 0.9, 1.1, `what was served at ${load}x`);
      assertWithin(waste, 0, 0.05, `what was wasted at ${load}x`);
    }
  });
}
