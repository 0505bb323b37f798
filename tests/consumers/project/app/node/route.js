import { batch } from "../../batch.mjs";

export const dynamic = "force-dynamic";
export const GET = async () => Response.json(await batch());
