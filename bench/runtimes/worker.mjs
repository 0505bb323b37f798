import { measure } from "./measure.mjs";

export default {
  async test() {
    console.log(JSON.stringify(await measure()));
  },
};
