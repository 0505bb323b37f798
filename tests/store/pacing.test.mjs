import assert from "node:assert/strict";
import { test } from "node:test";
import { mapSettled } from "paceline";
import { range, simulate } from "./simulation.mjs";

const [REPLICAS, CALLS, RATE] = [8, 2400, 40];

/** `speed` is a share of the provider's rate, until the last replica has finished. */
async function share(t, dialect, ceiling) {
  const vendorOptions = { limits: [{ requests: RATE }], dialect, record: false };
  const { clock, vendor, replicas } = simulate(t, vendorOptions);
  const batch = ({ limiter }) =>
    mapSettled(range(CALLS / REPLICAS), limiter, async (item, _, call) => {
      await (await call.fetch(`${vendor.url}/${item}`)).text();
    });
  await clock.run(Promise.all(replicas(REPLICAS, { concurrency: 32, ...ceiling }).map(batch)));
  const speed = (1000 * CALLS) / RATE / clock.elapsed;
  const [refused, lost] = [vendor.count(429), CALLS - vendor.count(200)];
  t.diagnostic(`${speed.toFixed(2)} of the rate, ${refused} refused, ${lost} lost`);
  return { speed, refused, lost };
}

test("8 replicas reach 0.9 of a published rate, with under 3% refused and none lost", async (t) => {
  const { speed, refused, lost } = await share(t, "openai");
  assert.ok(speed >= 0.9 && refused < 0.03 * CALLS && lost === 0);
});

test("8 replicas reach 0.9 of a rate that is set as their ceiling, with none refused", async (t) => {
  const { speed, refused } = await share(t, "none", { requestsPerSecond: RATE });
  assert.ok(speed >= 0.9 && refused === 0);
});

for (const dialect of ["none", "retry-after", "retry-after-ms"]) {
  test(`8 replicas that learn a rate from 429s reach 0.7 of it, with under 10% refused and none lost (${dialect})`, async (t) => {
    const { speed, refused, lost } = await share(t, dialect);
    assert.ok(speed >= 0.7 && refused < 0.1 * CALLS && lost === 0);
  });
}
