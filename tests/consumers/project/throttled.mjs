/** Twelve calls under a cap of 3, of which the vendor refuses the first. */
export async function throttledBatch({ backend, createLimiter, mapLimit }, { mockVendor }) {
  const vendor = mockVendor({ dialect: "retry-after-ms", faults: [{ status: 429, waitMs: 20 }] });
  const limiter = createLimiter({ concurrency: 3, fetch: vendor.fetch });
  const paths = await mapLimit([..."abcdefghijkl"], limiter, async (letter, _, call) => {
    const response = await call.fetch(`${vendor.url}/${letter}`);
    return (await response.json()).path;
  });
  return { backend: backend(), paths: paths.join(""), peak: vendor.peak, sent: vendor.count() };
}
