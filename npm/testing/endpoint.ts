import type { Endpoint } from "./types.ts";

export function endpoint(url: string, fetch: Endpoint["fetch"]): Endpoint {
  return {
    url,
    fetch,
    async call(item, init) {
      const response = await fetch(`${url}/items/${encodeURIComponent(item)}`, init);
      const { ok, status, headers } = response;
      const body = await response.text();
      const isJson = body !== "" && headers.get("content-type")?.includes("json");
      if (ok) return isJson ? JSON.parse(body) : body;
      throw Object.assign(new Error(`The vendor answered ${status}`), { status, headers, body });
    },
  };
}
