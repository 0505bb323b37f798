// How providers word an error that comes inside a 200, by the status that it stands for.

/** OpenAI's code, Anthropic's type and Shopify's code. */
const NAMES = {
  400: ["invalid_prompt", "invalid_request_error", "GRAPHQL_VALIDATION_FAILED"],
  429: ["rate_limit_exceeded", "rate_limit_error", "THROTTLED"],
  500: ["server_error", "api_error", "INTERNAL_SERVER_ERROR"],
  503: ["server_is_overloaded", "overloaded_error", "SERVICE_UNAVAILABLE"],
} as const;

export type BodyStatus = keyof typeof NAMES;

export const BODY_STATUSES = Object.keys(NAMES).map(Number);

const messageOf = (status: BodyStatus) => `Scripted error ${status}.`;

export function openaiError(status: BodyStatus) {
  return { error: { message: messageOf(status), code: NAMES[status][0] } };
}

export function anthropicError(status: BodyStatus) {
  return { type: "error", error: { type: NAMES[status][1], message: messageOf(status) } };
}

export function graphqlError(status: BodyStatus) {
  return { errors: [{ message: messageOf(status), extensions: { code: NAMES[status][2] } }] };
}
