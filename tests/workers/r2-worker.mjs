import { createLimiter } from "paceline";

const limiter = createLimiter({ concurrency: 1 });

export default {
  async fetch(request, { BUCKET }) {
    const { body } = await limiter.fetch(new URL(request.url).searchParams.get("from"));
    await BUCKET.put("copy", body);
    return new Response((await BUCKET.get("copy")).body);
  },
};
