// What classify() costs, beside making the Response that such an answer arrives in and reading it.
import { readFileSync } from "node:fs";
import { backend, classify } from "paceline";

const ROUNDS = 7;
const ROUND_TIME = 50;

const fixture = new URL("../tests/fixtures/signals.json", import.meta.url);
const signals = JSON.parse(readFileSync(fixture, "utf8"));

function answerOf(id) {
  const { status, headers, body } = signals.find((signal) => signal.id === id);
  return { status, headers, body: JSON.stringify(body) };
}

const crowded = JSON.stringify({ errors: Array(2000).fill({ code: "a", message: "b" }) });
const ANSWERS = {
  "200 with OpenAI's budgets": answerOf("openai-200"),
  "429 from Anthropic": answerOf("anthropic-429"),
  "429 from Gemini": answerOf("gemini-fractional"),
  "429 with 2,000 errors": { status: 429, headers: {}, body: crowded },
};

console.log(`Node ${process.versions.node}, ${backend()}, best of ${ROUNDS} rounds`);
const rows = [];
for (const [name, answer] of Object.entries(ANSWERS)) {
  const own = await microseconds(() => classify(answer));
  const peer = await microseconds(() => new Response(answer.body, answer).text());
  const [ours, theirs, ratio] = [own, peer, own / peer].map((it) => Number(it.toPrecision(2)));
  rows.push({ answer: name, "classify µs": ours, "Response µs": theirs, ratio });
}
console.table(rows);

async function microseconds(action) {
  let best = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    const startedAt = performance.now();
    let count = 0;
    for (; performance.now() - startedAt < ROUND_TIME; count++) await action();
    best = Math.min(best, (1000 * (performance.now() - startedAt)) / count);
  }
  return best;
}
