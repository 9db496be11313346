import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { zstdDecompressSync } from "node:zlib";
import { onTestFinished } from "vitest";
import { DIALECTS } from "./wire-formats.ts";

/** From RFC 6455. */
const HANDSHAKE = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/** A scripted Codex backend, which takes requests over a WebSocket or over HTTP and answers in text. */
export async function startCodex(script: (body: string) => string) {
  const requests: { over: "socket" | "http"; body: string }[] = [];
  const sockets: Duplex[] = [];
  function answer(over: "socket" | "http", body: string) {
    const id = String(requests.push({ over, body }));
    const usage = { input: 100, cached: 0, output: 1 };
    const events = DIALECTS["openai-responses"].events({
      id,
      model: "gpt-5",
      text: script(body),
      calls: [],
      usage,
    });
    return events.map((event) => JSON.stringify(event));
  }
  const server = createServer(async (incoming, response) => {
    const bytes = await buffer(incoming);
    const events = answer(
      "http",
      String(incoming.headers["content-encoding"] ? zstdDecompressSync(bytes) : bytes),
    );
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `data: ${event}\n\n`).join(""));
  });
  server.on("upgrade", ({ headers }, socket) => {
    sockets.push(socket.on("error", () => {}));
    const accept = hash("sha1", headers["sec-websocket-key"] + HANDSHAKE, "base64");
    socket.write(
      `HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`,
    );
    let pending = Buffer.alloc(0);
    socket.on("data", (bytes) => {
      pending = Buffer.concat([pending, bytes]);
      // A request is one masked text frame with a 16-bit length.
      if (pending[0] !== 0x81 || pending.length < 8 || pending.length < 8 + pending.readUInt16BE(2)) return;
      const body = pending.subarray(8).map((byte, at) => byte ^ pending[4 + (at % 4)]);
      pending = Buffer.alloc(0);
      for (const event of answer("socket", String(body))) {
        const size = Buffer.byteLength(event);
        socket.write(Buffer.from(size < 126 ? [0x81, size] : [0x81, 126, size >> 8, size & 255]));
        socket.write(event);
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.closeAllConnections();
    server.close();
  });
  const claims = { "https://api.openai.com/auth": { chatgpt_account_id: "scripted" } };
  const apiKey = `e30.${btoa(JSON.stringify(claims))}.unsigned`;
  return { baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, apiKey, requests, sockets };
}
