import { batch } from "./batch.mjs";

export default { fetch: async () => Response.json(await batch()) };
