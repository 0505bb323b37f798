import assert from "node:assert/strict";
import { createLimiter } from "paceline";
import { range, scenario, sleep } from "../support/scenario.mjs";

const HOUR = 3_600_000;

for (const [hours, stopped] of [
  [3, 3],
  [72, 24],
]) {
  scenario(
    `a quota that resets in ${hours} hours is checked by one call after ${stopped}`,
    async () => {
      const error = { type: "usage_limit_reached", resets_in_seconds: hours * 3600 };
      let sent = 0;
      const fetch = async () => {
        sent++;
        await sleep(10);
        return Response.json({ error }, { status: 429 });
      };
      const limiter = createLimiter({ concurrency: 4, fetch });
      const get = () => limiter.fetch("https://a.example/").catch((thrown) => thrown);
      await get();
      const { code, retryAt } = await get();
      assert.equal(code, "QUOTA");
      assert.ok(Math.abs(retryAt - Date.now() - stopped * HOUR) < 100);
      await sleep(stopped * HOUR + 100);
      await Promise.all(range(4).map(get));
      assert.equal(sent, 2);
    },
  );
}
