import type { Evidence } from "./evidence.ts";
import { isResponse } from "./response.ts";
import { attempt, bodyText, headerText, MAX_BODY, oneLine } from "./text.ts";

/** The most errors of one chain that are read. */
const MAX_ERRORS = 8;

/** Where clients keep the answer: axios, ky, got and Octokit; AWS; Hugging Face; Cohere. */
const RESPONSES = ["response", "$response", "$metadata", "httpResponse", "rawResponse"];
const STATUSES = ["status", "statusCode", "httpStatusCode"];
/** Where SendGrid, HubSpot and Telegram's clients keep the status, and others any number. */
const CODES = ["code", "error_code"];
const HEADERS = ["headers", "responseHeaders"];
/** Text comes before parsed forms, from which a client's schema may have dropped fields. */
const BODIES = ["responseBody", "body", "error", "data", "raw"];
/** `lastError` is the ai package's, `detail` is Stripe's, and `original` is Slack's. */
const CAUSES = ["cause", "lastError", "detail", "error", "original"];
const FIELDS = ["name", "code", "type", "errorCode", "syscall", "message"];
/** Database clients have these too: pg, Bun, MongoDB, and Prisma's adapters. */
const DATABASE_FIELDS = ["severity", "errno", "codeName", "originalCode"];
const FLAGS = ["retryable", "retriable", "isRetryable", "overloaded", "isBrokenCircuitError"];
const AWS_FLAGS = ["clockSkewCorrected", "credentialsInvalidated"];
/** The fields that may hold a wait. The core knows the unit of each. */
const WAITS = [
  "retryAfter",
  "retry_after",
  "retryAfterSeconds",
  "retryAfterMs",
  "retryAfterInMs",
  "retryAfterInMilliseconds",
  "msBeforeNext",
  "resetAt",
];

/** Reads anything thrown, or a plain `{ status, headers, body }`, by its shape. Never throws. */
export function evidenceOfError(thrown: unknown): Evidence {
  const evidence: Evidence = { status: 0, headers: "", body: "", error: "", sources: [] };
  const lines: string[] = [];
  for (const error of chainOf(thrown)) {
    evidence.sources.push(error);
    if (!isResponse(error)) lines.push(...fieldsOf(error));
    // The outermost answer is the one that failed the call, and its parts must not be mixed with
    // another's.
    if (evidence.status === 0) readAnswer(error, evidence);
    const isSuccess = evidence.status >= 200 && evidence.status < 300;
    if (!isSuccess) lines.push(...adviceOf(error));
  }
  evidence.error = lines.map(oneLine).join("\n");
  return evidence;
}

/** `thrown` and its causes, outermost first. */
function chainOf(thrown: unknown): object[] {
  const chain = [thrown].filter(isObject);
  for (const error of chain) {
    const causes = CAUSES.map((key) => get(error, key)).filter(
      (cause, index) => index === 0 || isError(cause),
    );
    // Node reports a failure on every address of a host as an AggregateError.
    if (get(error, "name") === "AggregateError") causes.push(get(get(error, "errors"), "0"));
    for (const cause of causes.filter(isObject)) {
      if (chain.length < MAX_ERRORS && !chain.includes(cause)) chain.push(cause);
    }
  }
  return chain;
}

function fieldsOf(error: object): string[] {
  const lines = FLAGS.filter((key) => get(error, key) === true).map((key) => `${key}: true`);
  for (const key of [...FIELDS, ...DATABASE_FIELDS]) {
    const value = get(error, key);
    if (typeof value === "string" && value) lines.push(`${key}: ${value.slice(0, MAX_BODY)}`);
  }
  // SQL Server numbers its errors, and MongoDB labels them.
  const [number, labels] = [get(error, "number"), get(error, "errorLabels")];
  if (typeof number === "number") lines.push(`number: ${number}`);
  for (let index = 0; index < MAX_ERRORS; index++) {
    const label = get(labels, `${index}`);
    if (typeof label === "string") lines.push(`label: ${label.slice(0, MAX_BODY)}`);
  }
  // The openai and Stripe SDKs leave `name` as "Error", and rate-limiter-flexible has none.
  const isNamed = isError(error) || get(error, "msBeforeNext") !== undefined;
  const className = isNamed && get(get(error, "constructor"), "name");
  if (typeof className === "string") lines.push(`class: ${className}`);
  return lines;
}

/** What a client has worked out about trying again. */
function adviceOf(error: object): string[] {
  const [metadata, parameters] = [get(error, "$metadata"), get(error, "parameters")];
  const lines = AWS_FLAGS.filter((key) => get(metadata, key) === true).map((key) => `${key}: true`);
  for (const key of WAITS) {
    const value = get(error, key) ?? get(parameters, key);
    if (typeof value === "number") lines.push(`${key}: ${value}`);
    else if (typeof value === "string") lines.push(`${key}: ${value.slice(0, MAX_BODY)}`);
  }
  return lines;
}

function readAnswer(error: object, evidence: Evidence): void {
  const responses = RESPONSES.map((key) => get(error, key)).filter(isObject);
  const holders = [error, ...responses];
  const valuesOf = (keys: string[]) => holders.flatMap((at) => keys.map((key) => get(at, key)));
  const textOf = (keys: string[], write: (value: unknown) => string) => {
    for (const value of valuesOf(keys)) {
      const text = attempt(() => write(value));
      if (text) return text;
    }
    return "";
  };

  evidence.sources.push(...responses, ...valuesOf(HEADERS).filter(isObject));
  evidence.status = valuesOf(STATUSES).map(toStatus).find(Boolean) ?? 0;
  const [headers, body] = [textOf(HEADERS, headerText), textOf(BODIES, bodyText)];
  // A number is a status only beside some other part of an answer.
  if (!evidence.status && (headers || responses.length > 0 || get(error, "ok") === false)) {
    const codes = valuesOf(CODES).map(toStatus);
    evidence.status = codes.find((code) => code >= 400 && code < 600) ?? 0;
  }
  // A wrapper's own `data` gives way to the answer that it wraps.
  if (headers && (evidence.status || !evidence.headers)) evidence.headers = headers;
  if (body && (evidence.status || !evidence.body)) evidence.body = body;
}

function toStatus(value: unknown): number {
  const status = typeof value === "string" ? Number(value) : value;
  const isWhole = typeof status === "number" && Number.isInteger(status);
  return isWhole && status >= 100 && status <= 999 ? status : 0;
}

/** By shape, so that errors from another realm count. */
function isError(value: unknown): boolean {
  return typeof get(value, "message") === "string" && typeof get(value, "name") === "string";
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

function get(holder: unknown, key: string): unknown {
  return attempt(() => (holder as Record<string, unknown> | undefined)?.[key]);
}
