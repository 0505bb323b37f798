import { batch } from "./batch.mjs";

batch().then((report) => console.log(JSON.stringify(report)));
