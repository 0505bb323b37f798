// Stand-ins for three sites that link to each other. One is quick, one strict and one unsteady.
import { mockVendor, type VendorOptions } from "paceline/testing";

const PAGES = 100;
const SITES: Record<string, VendorOptions> = {
  "https://news.example": { latency: 20 },
  "https://wiki.example": { latency: 40, limits: [{ requests: 50, burst: 10 }] },
  "https://blog.example": { latency: 60, faults: ({ index }) => (index % 20 === 7 ? 502 : 200) },
};

export const HOME = "https://news.example/0";

/** A `fetch` that reaches these sites and nothing else. */
export function startSites(log: (line: string) => void): typeof fetch {
  const origins = Object.keys(SITES);
  const sites = origins.map((origin) =>
    mockVendor({
      ...SITES[origin],
      reply({ url, path }) {
        log(`get ${url}`);
        const page = Number(path.slice(1));
        const below = [2 * page + 1, 2 * page + 2].filter((it) => it < PAGES).map((it) => `/${it}`);
        const links = [...below, ...origins.map((other) => `${other}/${page}`)];
        return `<title>Page ${page}</title>${links.map((link) => `<a href="${link}">`).join("")}`;
      },
    }),
  );
  return (url, init) => sites[origins.indexOf(new URL(`${url}`).origin)]!.fetch(url, init);
}
