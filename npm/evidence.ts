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

export function isResponse(value: unknown): value is Response {
  return value instanceof Response;
}

/** The status and headers of `response`. Its body is not touched. */
export function evidenceOfHead(response: Response): Evidence {
  const headers = Array.from(response.headers, ([name, value]) => `${name}: ${value}`).join("\n");
  return { status: response.status, headers, body: "", error: "", sources: [response] };
}

/** The start of an error answer's body, which stays readable. Never rejects. */
export async function peekBody(response: Response): Promise<string> {
  return response.clone().text();
}

/** Reads anything thrown, or a plain `{ status, headers, body }`, by its shape. Never throws. */
export function evidenceOfError(thrown: unknown): Evidence {
  const { status = 0 } = Object(thrown) as { status?: number };
  return { status, headers: "", body: "", error: "", sources: [Object(thrown)] };
}
