// npm run bench                          every benchmark
// npm run bench -- overhead --caps 16    one, with its own arguments

import { execFileSync } from "node:child_process";

const BENCHMARKS = [
  "targets",
  "overhead",
  "memory",
  "startup",
  "runtimes",
  "providers",
  "sockets",
  "outages",
  "litellm",
  "pools",
  "llama",
  "postgres",
  "plot",
  "fetch",
  "answers",
  "classify",
  "resume",
  "jobs",
  "store",
];

const [name, ...args] = process.argv.slice(2);
if (name && !BENCHMARKS.includes(name)) {
  console.error(`There is no benchmark "${name}". There are: ${BENCHMARKS.join(", ")}`);
  process.exit(2);
}
for (const each of name ? [name] : BENCHMARKS) {
  console.log(`\n# ${each}\n`);
  execFileSync(process.execPath, [`${import.meta.dirname}/${each}.mjs`, ...args], {
    stdio: "inherit",
  });
}
