import { fakeClock, mockVendor, probe, type VendorOptions } from "paceline/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { getPrices } from "./prices.ts";

const reply = () => ({ cents: 250 });
const skus = (length: number) => Array.from({ length }, (_, n) => `sku-${n}`);

function openShop(options: VendorOptions) {
  const clock = fakeClock();
  onTestFinished(clock.restore);
  return { clock, shop: mockVendor({ reply, ...options }) };
}

test("at most 4 calls are in flight", async () => {
  const report = await probe({ n: 40, limit: 4, reply }, (items, shop) =>
    getPrices(skus(items.length), shop.fetch),
  );
  expect(report.peak).toBe(4);
});

test("300 prices all arrive under a limit of 60 a minute", async () => {
  const { clock, shop } = openShop({ limits: [{ requests: 60, per: 60_000 }], dialect: "openai" });
  expect(await clock.run(getPrices(skus(300), shop.fetch))).toEqual(Array(300).fill(250));
});

test("a 401 is not retried", async () => {
  const { clock, shop } = openShop({ faults: [401] });
  expect(await clock.run(getPrices(["tea"], shop.fetch))).toEqual([undefined]);
  expect(shop.count()).toBe(1);
});

test("a shop that stays down is asked 3 times", async () => {
  const { clock, shop } = openShop({ faults: () => 503 });
  expect(await clock.run(getPrices(["tea"], shop.fetch))).toEqual([undefined]);
  expect(shop.count()).toBe(3);
});

test("a call that hangs is dropped after 5 s and sent again", async () => {
  const { clock, shop } = openShop({ faults: ["hang"] });
  expect(await clock.run(getPrices(["tea"], shop.fetch))).toEqual([250]);
  expect(shop.requests[0]).toMatchObject({ ending: "aborted", endedAt: 5000 });
});

test("a 429's hint is waited out, on Vitest's own fake timers", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const shop = mockVendor({ reply, faults: [{ status: 429, waitMs: 30_000 }] });

  const prices = getPrices(["tea"], shop.fetch);
  await vi.advanceTimersByTimeAsync(29_999);
  expect(shop.count()).toBe(1);
  await vi.runAllTimersAsync();
  expect(await prices).toEqual([250]);
});
