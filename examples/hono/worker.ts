// Serves the app on Cloudflare Workers, where the requests of one isolate share the limiter.
import { createApp } from "./app.ts";

export default createApp((c, job) => c.executionCtx.waitUntil(job));
