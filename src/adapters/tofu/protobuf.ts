import { PbfReader } from "pbf";

/** Each value of a protocol buffer's field that holds text, bytes or a message. */
export function fieldsOf(message: Uint8Array | undefined, wanted: number): Buffer[] {
  return new PbfReader(message ?? Buffer.of()).readFields((tag, found: Buffer[], reader) => {
    if (tag !== wanted) return;
    const { buffer, byteOffset, length } = reader.readBytes();
    found.push(Buffer.from(buffer, byteOffset, length));
  }, []);
}

/** The value of a field that holds a boolean, an enum or a small number. An absent one is 0. */
export function numberIn(message: Uint8Array | undefined, wanted: number): number {
  const found = new PbfReader(message ?? Buffer.of()).readFields((tag, values: number[], reader) => {
    if (tag === wanted) values.push(reader.readVarint());
  }, []);
  return found.at(-1) ?? 0;
}

/** Each field as it is encoded, with its tag. Any of them, joined, make a message again. */
export function* encodedFields(message: Uint8Array): Generator<{ readonly tag: number; readonly bytes: Uint8Array }> {
  const reader = new PbfReader(message);
  while (reader.pos < message.length) {
    const start = reader.pos;
    const key = reader.readVarint();
    reader.skip(key);
    yield { tag: key >> 3, bytes: message.subarray(start, reader.pos) };
  }
}
