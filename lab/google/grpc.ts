import { type Call, Refusal } from "./api.ts";
import type { Kms } from "./kms.ts";

const CODES: Readonly<Record<string, number>> = {
  INVALID_ARGUMENT: 3,
  NOT_FOUND: 5,
  PERMISSION_DENIED: 7,
  FAILED_PRECONDITION: 9,
  UNIMPLEMENTED: 12,
  UNAUTHENTICATED: 16,
};
/** A message follows one byte that says whether it is compressed, and four with its length. */
const FRAME_BYTES = 5;

/** OpenTofu, Pulumi and sops reach Cloud KMS only over gRPC. This answers the two methods that they call. */
export function answerGrpc(kms: Kms, path: string, call: Call): { body: Buffer; trailers: Record<string, string> } {
  try {
    const fields = decode(call.body.subarray(FRAME_BYTES));
    const [name, input] = [String(fields.get(1)), fields.get(2) ?? Buffer.of()];
    const method = path.replace("/google.cloud.kms.v1.KeyManagementService/", "");
    if (method !== "Encrypt" && method !== "Decrypt") throw new Refusal(501, "notImplemented", path);
    const message =
      method === "Encrypt" ? encode(2, kms.encrypt(call, name, input)) : encode(1, kms.decrypt(call, name, input));
    const frame = Buffer.alloc(FRAME_BYTES);
    frame.writeUInt32BE(message.length, 1);
    return { body: Buffer.concat([frame, message]), trailers: { "grpc-status": "0" } };
  } catch (thrown) {
    if (!(thrown instanceof Refusal)) throw thrown;
    const trailers = { "grpc-status": String(CODES[thrown.status ?? ""]), "grpc-message": thrown.message };
    return { body: Buffer.of(), trailers };
  }
}

/** A Protocol Buffers message, by field number. Every field of these requests is a length and that many bytes. */
function decode(message: Buffer): Map<number, Buffer> {
  const fields = new Map<number, Buffer>();
  let at = 0;
  function varint(): number {
    const byte = message.readUInt8(at++);
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  }
  while (at < message.length) {
    const [tag, length] = [varint(), varint()];
    fields.set(tag >> 3, message.subarray(at, at + length));
    at += length;
  }
  return fields;
}

function encode(field: number, bytes: Buffer): Buffer {
  const varint = (value: number): number[] => (value < 128 ? [value] : [128 + (value % 128), ...varint(value >> 7)]);
  return Buffer.concat([Buffer.of(field * 8 + 2, ...varint(bytes.length)), bytes]);
}
