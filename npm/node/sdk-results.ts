// What a checkpoint knows of the results of SDKs. Those that are instances of a class are records
// with getters for convenience, so a copy of what each property reads as serves for the original.
// Of other classes nothing is known, so they are refused.

import { types } from "node:util";

export interface SdkResult {
  /** The properties that it is known by, since bundlers rename classes. */
  has: string[];
  /** Methods that take nothing and change nothing, whose answers are stored. */
  answers?: string[];
  /** What the getter `name` is to be run on, in place of the result itself. */
  viewFor?(name: string, result: object): object;
}

const SDK_RESULTS: SdkResult[] = [
  { has: ["warnings", "response"] }, // ai: text, step, object and embedding results
  { has: ["warnings", "responses"] }, // ai: embeddings, image, speech and transcription results
  { has: ["ranking", "response"] }, // ai: rerank result
  { has: ["mediaType", "base64", "uint8Array"] }, // ai: generated file
  { has: ["sdkHttpResponse"], viewFor: quietGemini }, // @google/genai: every response
  { has: ["headers", "responseInternal"] }, // @google/genai: the HTTP part of a response
  // @langchain/core: every message, and a document
  {
    has: ["lc_kwargs", "content", "_getType"],
    answers: ["_getType", "getType", "toDict", "toJSON"],
  },
  { has: ["pageContent", "metadata"] },
];

export function sdkResultOf(value: object): SdkResult | undefined {
  // A result that is still streaming has the same names, but its getters start work.
  if ("textStream" in value || types.isNativeError(value)) return undefined;
  return SDK_RESULTS.find(({ has }) => has.every((name) => name in value));
}

/** Stripe hides one on every result, as `lastResponse`. */
export function isConnection(value: unknown): boolean {
  return value instanceof Response || typeof Object(value).pipe === "function";
}

/** Bytes that the AWS SDK has given a method to. */
export function isAwsBlob(value: object): boolean {
  return types.isUint8Array(value) && "transformToString" in value;
}

interface GeminiResponse {
  candidates?: { content?: { parts?: Record<string, unknown>[] } }[];
}

/** Its getters log a warning for whatever they pass over, so each is shown only what it uses. */
function quietGemini(name: string, response: GeminiResponse): object {
  const [first] = response.candidates ?? [];
  if (!first) return response;
  const parts = first.content?.parts?.map((part) => {
    if (name === "text") return { text: part.text, thought: part.thought };
    return name === "data" ? { inlineData: part.inlineData } : part;
  });
  const candidates = [{ ...first, content: { ...first.content, parts } }];
  return Object.create(response, { candidates: { value: candidates } });
}
