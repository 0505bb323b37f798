// What it takes to send a request's body more than once.

export interface KeptBody {
  isOneShot: boolean;
  /** The `Content-Type` that the body would have implied. */
  type?: string | null;
  /** Gives the body to send in place of the caller's. Called once, for the first attempt. */
  read?(hasType: boolean): Promise<BodyInit>;
}

const AS_IT_IS: KeptBody = { isOneShot: false };
const ONE_SHOT: KeptBody = { isOneShot: true };

export function keepBody(body: RequestInit["body"], request: Request | undefined): KeptBody {
  if (body === undefined || body === null) return request ? bodyOfRequest(request) : AS_IT_IS;
  if (typeof body === "string") return AS_IT_IS;
  const tag = Object.prototype.toString.call(body).slice("[object ".length, -1);
  // A blob never changes, and may be a file too large to hold in memory.
  if (tag === "Blob" || tag === "File") return AS_IT_IS;
  // Bytes can change while they wait.
  if (tag === "ArrayBuffer" || ArrayBuffer.isView(body)) {
    const copy = new Response(body);
    return { isOneShot: false, read: () => copy.arrayBuffer() };
  }
  // So can a form, which would also get a new boundary each time.
  if (body instanceof FormData || body instanceof URLSearchParams) {
    const copy = new Response(body);
    const type = copy.headers.get("content-type");
    return { isOneShot: false, type, read: (hasType) => contentOf(copy, hasType) };
  }
  return ONE_SHOT;
}

function bodyOfRequest(request: Request): KeptBody {
  // Firefox has no `body` to go by.
  if (request.body === null || ["GET", "HEAD"].includes(request.method)) return AS_IT_IS;
  try {
    // This takes over the body, unless it was made from a stream: the standard refuses that here.
    const init = { method: "POST", mode: "no-cors", redirect: "follow", signal: null } as const;
    const holder = new (request.constructor as typeof Request)(request, init);
    return { isOneShot: false, read: (hasType) => contentOf(holder, hasType) };
  } catch {
    return ONE_SHOT;
  }
}

/**
 * Never a buffer, with which Node 20 cannot follow a 307. Text is best, as reading a blob takes real
 * I/O that fake time would outrun, but without a type of its own it would be labelled plain text.
 */
async function contentOf(holder: Request | Response, hasType: boolean): Promise<BodyInit> {
  const bytes = await holder.arrayBuffer();
  try {
    if (hasType) return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    // It is not text.
  }
  return new Blob([bytes]);
}
