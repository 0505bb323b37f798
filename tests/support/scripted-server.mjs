import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/**
 * A loopback server, closed when the test `t` ends. Its nth request gets the nth reply, and the last
 * reply repeats. A reply is `{ status, headers, body }`, or a function of the response and request.
 */
export async function scriptedServer(t, ...replies) {
  const seen = { url: "", requests: [], open: 0, peak: 0 };
  const server = createServer(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const request = { method, url, headers, at: performance.now(), body: undefined };
    request.closed = new Promise((resolve) => response.once("close", resolve));
    const reply = replies[seen.requests.length] ?? replies.at(-1);
    seen.requests.push(request);
    seen.peak = Math.max(seen.peak, ++seen.open);
    request.closed.then(() => seen.open--);

    request.body = await buffer(incoming).catch(() => undefined);
    if (typeof reply === "function") reply(response, request);
    else send(response, reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  seen.url = `http://127.0.0.1:${server.address().port}`;
  return seen;
}

export function send(response, { status = 200, headers, body = "" }) {
  const isText = typeof body === "string" || body instanceof Uint8Array;
  response.writeHead(status, {
    ...(!isText && { "content-type": "application/json" }),
    ...headers,
  });
  response.end(isText ? body : JSON.stringify(body));
}

/** Drops the connection, having read the request. */
export function reset(response) {
  response.socket.resetAndDestroy();
}

export function neverAnswer() {}
