// Pulumi 3.125 checks that a plugin is up by calling a method with an empty path. The HTTP/2 library of Node 24 drops
// the connection for that, and Pulumi then tries for ten seconds before it goes on. This gives the call the path "/".
const http2 = require("node:http2");
const { Duplex, Readable } = require("node:stream");

/** What follows the length of the probe's frame: HEADERS on stream 1, POST, http, and a path whose length is 0. */
const PROBE = Buffer.from("01040000000183864500", "hex");

async function* withPath(socket) {
  for await (const chunk of socket) {
    const at = chunk.indexOf(PROBE);
    if (at === -1) {
      yield chunk;
      continue;
    }
    const end = at + PROBE.length;
    chunk.writeUInt16BE(chunk.readUInt16BE(at - 2) + 1, at - 2);
    chunk[end - 1] = 1;
    yield Buffer.concat([chunk.subarray(0, end), Buffer.from("/"), chunk.subarray(end)]);
  }
}

const { createServer } = http2;
http2.createServer = (...args) => {
  const server = createServer(...args);
  const [accept] = server.listeners("connection");
  return server.off("connection", accept).on("connection", (socket) => {
    const readable = Readable.from(withPath(socket), { objectMode: false });
    accept.call(server, Duplex.from({ readable, writable: socket.setNoDelay() }));
  });
};
