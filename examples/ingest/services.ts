// Stand-ins for an embedding model and a vector database, on loopback.
import { mockVendor } from "paceline/testing";

export const DATABASE_KEY = "example-database-key";

export async function startServices(log: (line: string) => void) {
  const model = mockVendor({
    dialect: "openai",
    latency: 150,
    limits: [{ tokens: 20_000, per: 1000 }],
    faults({ body }) {
      const { input } = JSON.parse(body) as { input: string[] };
      if (input.includes("")) return 400;
      log(`embed ${input.length} from ${input[0]}`);
      return undefined;
    },
  });
  const database = mockVendor({
    latency: 50,
    limits: [{ inFlight: 2 }],
    faults: ({ headers }) => (headers["x-api-key"] === DATABASE_KEY ? undefined : 403),
  });
  const servers = { model: await model.listen(), database: await database.listen() };
  return {
    modelUrl: servers.model.url,
    databaseUrl: servers.database.url,
    tokensBilled: () => model.requests.reduce((sum, { inputTokens }) => sum + inputTokens, 0),
    close: () => Promise.all([servers.model.close(), servers.database.close()]),
  };
}
