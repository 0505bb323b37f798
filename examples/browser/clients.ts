import { mapSettled } from "paceline";
import type { MockVendor } from "paceline/testing";

export interface Batch {
  ids: number[];
  cap: number;
  vendor: MockVendor;
  signal: AbortSignal;
  onAnswer(id: number, delivered: boolean): void;
}

/** Each call looks after itself, as an SDK does by default: two retries, after the hinted wait. */
export async function withPromiseAll({ ids, vendor, signal, onAnswer }: Batch): Promise<void> {
  async function getWithRetries(id: number): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const { ok, headers } = await vendor.fetch(`${vendor.url}/items/${id}`, { signal });
      if (ok || attempt === 3) return onAnswer(id, ok);
      const backoff = 250 * 2 ** attempt * (1 - Math.random() / 4);
      const wait = Math.max(backoff, Number(headers.get("retry-after-ms")));
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }
  await Promise.all(ids.map((id) => getWithRetries(id)));
}

export async function withPaceline({ ids, cap, vendor, signal, onAnswer }: Batch): Promise<void> {
  const outcomes = await mapSettled(
    ids,
    { concurrency: cap, fetch: vendor.fetch },
    async (id, _index, call) => {
      const { ok } = await call.fetch(`${vendor.url}/items/${id}`);
      onAnswer(id, ok);
    },
    { signal },
  );
  for (const { item, status } of outcomes) if (status === "rejected") onAnswer(item, false);
}
