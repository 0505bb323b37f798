import { batch } from "../../batch.mjs";

export const runtime = "edge";
export const GET = async () => Response.json(await batch());
