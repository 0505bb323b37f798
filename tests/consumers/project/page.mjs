import { batch } from "./batch.mjs";

batch()
  .catch((error) => ({ error: error.message }))
  .then((report) => {
    const output = document.body.appendChild(document.createElement("output"));
    output.textContent = JSON.stringify(report);
  });
