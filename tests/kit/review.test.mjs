import assert from "node:assert/strict";
import { test } from "node:test";
import { backend } from "paceline";
import { reviewRetry } from "paceline/testing";

const SOUND = {
  status: 503,
  attempt: 3,
  maxAttempts: 3,
  idempotent: true,
  writesSideEffect: true,
  honorsRetryAfter: true,
};

test("retry policies are reviewed by the backend asked for", () => {
  assert.equal(backend(), process.env.PACELINE_BACKEND || "native");
});

for (const [change, label] of [
  [{}, "trust_stop"],
  [{ attempt: 2 }, "prove"],
  [{ maxAttempts: 0 }, "revert"],
  [{ maxAttempts: 4, status: 200 }, "revert"],
  [{ maxAttempts: Infinity }, "revert"],
  [{ idempotent: false }, "revert"],
  [{ idempotent: undefined }, "revert"],
  [{ idempotent: false, writesSideEffect: false }, "trust_stop"],
  [{ idempotent: false, attempt: 1, maxAttempts: 1 }, "trust_stop"],
  [{ status: 401 }, "revert"],
  [{ status: 429 }, "trust_stop"],
  [{ status: 429, honorsRetryAfter: false }, "prove"],
  [{ status: undefined }, "trust_stop"],
  [{ status: null, attempt: 1 }, "prove"],
  [{ status: 0 }, "trust_stop"],
  [{ status: 204 }, "trust"],
  [{ status: 418 }, "prove"],
]) {
  const shown = Object.entries(change).map(([name, value]) => `, ${name} ${value}`);
  test(`a sound policy at its last 503${shown.join("")} is "${label}"`, () => {
    assert.equal(reviewRetry({ ...SOUND, ...change }), label);
  });
}

test("a policy with a bad or misspelt field is a TypeError, not a label", () => {
  for (const [change, message] of [
    [{ status: "503" }, /status must be/],
    [{ attempt: 0 }, /attempt must be a positive integer/],
    [{ maxAttempts: undefined }, /maxAttempts must be/],
    [{ honoursRetryAfter: true }, /unknown option "honoursRetryAfter"/],
  ]) {
    assert.throws(() => reviewRetry({ ...SOUND, ...change }), { name: "TypeError", message });
  }
});
