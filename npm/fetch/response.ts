// The body and the headers of a response from `fetch` cannot be changed, so it is built again.

/** A response that is `original` in all but its body. */
export function withBody(original: Response, body: ReadableStream | null): Response {
  const { url, redirected, type, status, statusText, ok, headers } = original;
  try {
    // Given whole, so that Workers carry over `cf` and the encoding.
    return dress(new Response(body, original), { url, redirected, type });
  } catch {
    // A server may send what the constructor refuses: a status of 999, or a reason in Chinese.
    const init = { status: ok ? 200 : 500, headers };
    return dress(new Response(body, init), { url, redirected, type, status, statusText });
  }
}

/** Tells the openai and anthropic SDKs not to repeat what the limiter has given up on. */
export function withoutRetry(response: Response): Response {
  const marked = response.body ? response : withBody(response, null);
  try {
    marked.headers.set("x-should-retry", "false");
  } catch {
    // Only a body that its own `fetch` has already locked leaves us with the immutable original.
  }
  return marked;
}

/** Gives `copy`, and its clones, the properties that a constructor cannot. */
function dress(copy: Response, properties: Partial<Response>): Response {
  const clone = () => dress(Response.prototype.clone.call(copy), properties);
  for (const name in properties) {
    const value = properties[name as keyof Response];
    if (copy[name as keyof Response] !== value) define(copy, name, value);
  }
  define(copy, "clone", clone);
  return copy;
}

function define(response: Response, name: string, value: unknown): void {
  Object.defineProperty(response, name, { value, configurable: true, writable: true });
}
