// Reads answers and thrown errors by their shape, into the text that the core classifies.
// Whatever a worker returns or throws comes here, so nothing in this folder may throw.

/** What the classifier is shown of an answer or an error. Any part may be empty. */
export interface Evidence {
  /** 0 when there is none. */
  status: number;
  /** One `name: value` per line, with names in lower case, sorted. */
  headers: string;
  body: string;
  /** The telling fields of a thrown error and its causes, one `field: value` per line. */
  error: string;
  /** The objects that were read: the error, its causes, any response and its headers. */
  sources: object[];
}
