import { mapSettled } from "paceline";

/** The code under test: the price of each product, or `undefined` where the shop gave none. */
export async function getPrices(skus: string[], fetch = globalThis.fetch) {
  const options = { concurrency: 4, maxAttempts: 3, fetch };
  const outcomes = await mapSettled(skus, options, async (sku, _index, call) => {
    const url = `https://shop.test/prices/${encodeURIComponent(sku)}`;
    const response = await call.fetch(url, { paceline: { timeout: 5000 } });
    if (!response.ok) throw new Error(`No price for ${sku}`, { cause: response });
    const { cents } = (await response.json()) as { cents: number };
    return cents;
  });
  return outcomes.map((outcome) => (outcome.status === "fulfilled" ? outcome.value : undefined));
}
