// A provider of protocol 6 that starts in a moment, and does on request what no real one will: crash or hang.
// Its data source `fake_place` reports how it was configured and started.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http2";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { decode, encode } from "@msgpack/msgpack";
import { PbfReader, PbfWriter } from "pbf";

const { FAKE_LOG, FAKE_SCHEMA = "", FAKE_READ = "", PLUGIN_UNIX_SOCKET_DIR, TMPDIR } = process.env;
const ACCOUNT = process.env.ACCOUNT ?? process.env["THE-ACCOUNT"];
const by = PLUGIN_UNIX_SOCKET_DIR ? "relay" : "tool";
const log = (event) => appendFileSync(FAKE_LOG, `${by} ${event} ${process.pid}\n`);

function message(...fields) {
  const writer = new PbfWriter();
  for (const [tag, value] of fields) {
    if (value === true) writer.writeBooleanField(tag, true);
    else writer.writeBytesField(tag, Buffer.from(value));
  }
  return writer.finish();
}
const fieldOf = (bytes, wanted) =>
  new PbfReader(bytes).readFields((tag, found, reader) => tag === wanted && found.push(reader.readBytes()), [])[0];

const [OPTIONAL, COMPUTED] = [5, 6];
const schemaWith = (name, kind, description = "") =>
  message([2, message([2, message([1, name], [2, '"string"'], [3, description], [kind, true])])]);
const [RESOURCE, DATA] = [2, 3];
const type = (kind, name, description) => [kind, message([1, name], [2, schemaWith("text", COMPUTED, description)])];

let region;
const calls = {
  GetProviderSchema() {
    log("schema");
    const padding = "x".repeat(FAKE_SCHEMA === "small" ? 1 : 300_000);
    const capabilities = FAKE_SCHEMA === "needed" ? [] : [[6, message([2, true])]];
    const types = [type(DATA, "fake_place"), type(DATA, "fake_other"), type(RESOURCE, "fake_large", padding)];
    return message([1, schemaWith("region", OPTIONAL)], ...types, ...capabilities);
  },
  ConfigureProvider(request) {
    ({ region } = decode(fieldOf(fieldOf(request, 2), 1)));
    return message();
  },
  async ReadDataSource() {
    log("read");
    if (FAKE_READ === "crash" && by === "relay") process.exit(1);
    if (FAKE_READ === "hang") await new Promise((resolve) => process.once("stopped", resolve));
    const text = [region, ACCOUNT, process.cwd().split("/").at(-1), process.env.TF_REATTACH_PROVIDERS].join(" ").trim();
    return message([1, message([1, encode({ text })])]);
  },
  StopProvider() {
    process.emit("stopped");
    return message();
  },
  Shutdown: () => process.exit(),
};

const server = createServer().on("stream", async (stream, headers) => {
  stream.on("error", () => {});
  const name = headers[":path"].split("/").at(-1);
  const call = calls[name] ?? (name.startsWith("Validate") ? () => message() : undefined);
  const answer = call && (await call((await buffer(stream)).subarray(5)));
  if (stream.closed) return;
  const head = Buffer.alloc(5);
  head.writeUInt32BE(answer?.length ?? 0, 1);
  stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": call ? "0" : "12" }));
  stream.end(answer && Buffer.concat([head, answer]));
});
const socket = join(PLUGIN_UNIX_SOCKET_DIR ?? TMPDIR, `plugin${process.pid}`);
server.listen(socket, () => console.log(`1|6|unix|${socket}|grpc|`));
