export { evidenceOfError } from "./evidence/error.ts";
export { evidenceOfHead, isResponse, peekBody, unreadFailure } from "./evidence/response.ts";

/** What the classifier is shown of an answer or an error. Any part may be empty. */
export interface Evidence {
  /** 0 when there is none. */
  status: number;
  /** One `name: value` per line, with names in lower case, sorted. */
  headers: string;
  body: string;
  /** The telling fields of a thrown error and its causes, one `field: value` per line. */
  error: string;
  /** The objects that were read: the error, its causes, any response. */
  sources: object[];
}
