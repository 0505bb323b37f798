// What a runtime's own fetch does behind the limiter's back must not send a request twice.
import { once } from "node:events";
import { createServer } from "node:net";
import { createLimiter } from "paceline";

const OK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/** How often a plain POST is tried when `answer` has its way with each request that arrives. */
async function tries(answer, options) {
  let count = 0;
  const server = createServer((socket) => {
    socket
      .on("error", () => {})
      .on("data", (data) => {
        if (`${data}`.startsWith("GET")) socket.write(OK);
        else if (`${data}`.startsWith("POST")) answer(socket, server);
      });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}/`;
  await (await fetch(url)).text();
  const onEvent = ({ type }) => (count += type === "attempt");
  const limiter = createLimiter({ concurrency: 1, maxAttempts: 2, onEvent, ...options });
  await limiter.fetch(url, { method: "POST", body: "order" }).catch(() => {});
  return count;
}

const REDIRECT = "HTTP/1.1 303 See Other\r\nLocation: /receipt\r\nConnection: close\r\n\r\n";
const [lost, redirected, slow] = await Promise.all([
  tries((socket, server) => server.close() && socket.destroy()),
  tries((socket, server) => server.close() && socket.end(REDIRECT)),
  tries((socket) => setTimeout(() => socket.write(OK), 9000), { idempotent: true }),
]);
console.log(JSON.stringify({ lost, redirected, slow }));
process.exit();
