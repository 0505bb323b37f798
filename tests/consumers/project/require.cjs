import("./throttled.mjs")
  .then(({ throttledBatch }) => throttledBatch(require("paceline"), require("paceline/testing")))
  .then((report) => console.log(JSON.stringify(report)));
