// LiteLLM's proxy on loopback, with no database and no outside connection.

import { needLitellm } from "../../scripts/setup.mjs";
import { startProgram } from "./program.mjs";

export const MODEL = "mock-model";

/** Keys are normally rows in a database. Here a key spells out its limit: `sk-7-rpm_limit-100`. */
const AUTH = `
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    _, _, limit, amount = api_key.split("-")
    return UserAPIKeyAuth(api_key=api_key, **{limit: int(amount)})
`;

/** It would download each of these as it starts. */
const LOCAL_COPIES = [
  "MODEL_COST_MAP",
  "ANTHROPIC_BETA_HEADERS",
  "AUTOROUTER_PRESETS",
  "BLOG_POSTS",
  "POLICY_TEMPLATES",
];

let keys = 0;

/** A key that has not been used, and so has a full budget. */
export const newKey = (limit, amount) => `sk-${keys++}-${limit}-${amount}`;

/** `upstream` is the origin of an API in OpenAI's form. */
export function startLitellm(upstream) {
  const model = { model: `openai/${MODEL}`, api_base: upstream, api_key: "unused" };
  const config = {
    model_list: [{ model_name: MODEL, litellm_params: model }],
    general_settings: { custom_auth: "auth.check", master_key: "sk-unused" },
    litellm_settings: { telemetry: false },
  };
  const command = needLitellm();
  return startProgram("litellm", (port) => ({
    command,
    args: [
      ...["-c", "from litellm import run_server; run_server()"],
      ...["--config=config.yaml", "--host=127.0.0.1", `--port=${port}`],
    ],
    // JSON is YAML too.
    files: { "config.yaml": JSON.stringify(config), "auth.py": AUTH },
    // Nothing is inherited, so that it finds no key, database or proxy of the user's.
    env: {
      ...Object.fromEntries(LOCAL_COPIES.map((name) => [`LITELLM_LOCAL_${name}`, "True"])),
      LITELLM_MODE: "PRODUCTION",
      LITELLM_LOG: "CRITICAL",
      HF_HUB_OFFLINE: "1",
    },
    stdio: ["ignore", "ignore", "inherit"],
  }));
}
