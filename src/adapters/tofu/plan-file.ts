import { readFile } from "node:fs/promises";
import type { ValuePath } from "../../core/values.ts";
import { hasSetAt, type Type } from "./types.ts";

/** Field numbers in the plan's protocol buffer. Both tools have the same. */
const PLAN = { resources: 3, outputs: 4 };
const RESOURCE = { deposed: 7, change: 9, address: 13 };
const OUTPUT = { name: 1, change: 2 };
const CHANGE_VALUES = 2;
const VALUE_BYTES = 1;

/**
 * The types that a saved plan holds. Its JSON form writes sets and lists alike, and a provider's schema says nothing
 * of outputs, or of an attribute that takes any type. In the file, each such value stands beside its type.
 */
export class PlanFile {
  private constructor(private readonly values: ReadonlyMap<string, Buffer>) {}

  /** Undefined for a file that is encrypted, or in a format that this code doesn't know. */
  static async open(path: string): Promise<PlanFile | undefined> {
    const { default: Zip } = await import("adm-zip");
    try {
      const plan = new Zip(await readFile(path)).readFile("tfplan");
      return plan === null ? undefined : new PlanFile(plannedValues(plan));
    } catch {
      return undefined;
    }
  }

  /** Undefined where the file doesn't tell. */
  isSet(address: string, path: ValuePath): boolean | undefined {
    const bytes = this.values.get(address);
    try {
      return bytes && new PackedValue(bytes).isSet(path);
    } catch {
      return undefined;
    }
  }
}

/** Each change has its planned value last. */
function plannedValues(plan: Buffer): Map<string, Buffer> {
  const values = new Map<string, Buffer>();
  const add = (address: string, [change]: readonly Buffer[]): void => {
    const value = change && fieldsOf(change, CHANGE_VALUES).at(-1);
    const [bytes] = value ? fieldsOf(value, VALUE_BYTES) : [];
    if (bytes) values.set(address, bytes);
  };
  for (const resource of fieldsOf(plan, PLAN.resources)) {
    if (fieldsOf(resource, RESOURCE.deposed).length > 0) continue;
    add(fieldsOf(resource, RESOURCE.address).join(), fieldsOf(resource, RESOURCE.change));
  }
  for (const output of fieldsOf(plan, PLAN.outputs)) {
    add(`output.${fieldsOf(output, OUTPUT.name).join()}`, fieldsOf(output, OUTPUT.change));
  }
  return values;
}

/** The texts or messages that a protocol buffer has under one field number. */
function fieldsOf(message: Buffer, wanted: number): Buffer[] {
  const found: Buffer[] = [];
  let at = 0;
  const varint = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = message.readUInt8(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < message.length) {
    const tag = varint();
    const wireType = tag & 7;
    if (wireType === 0) varint();
    else if (wireType !== 2) at += wireType === 1 ? 8 : 4;
    else {
      const length = varint();
      if (tag >>> 3 === wanted) found.push(message.subarray(at, at + length));
      at += length;
    }
  }
  return found;
}

/** The start of a MessagePack item. `size` counts the items of a list or map, and otherwise the bytes that follow. */
interface Header {
  readonly kind: "list" | "map" | "binary" | "other";
  readonly size: number;
}

/** For the first bytes from 0xc4 on: the kind, how many bytes give the size, and how many more follow in any case. */
const FORMATS: readonly (readonly [Header["kind"], number, number])[] = [
  ...[1, 2, 4].map((width) => ["binary", width, 0] as const),
  ...[1, 2, 4].map((width) => ["other", width, 1] as const),
  ...[4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17].map((fixed) => ["other", 0, fixed] as const),
  ...[1, 2, 4].map((width) => ["other", width, 0] as const),
  ...[2, 4].map((width) => ["list", width, 0] as const),
  ...[2, 4].map((width) => ["map", width, 0] as const),
];

/** A value in MessagePack. One that may be of any type is a pair: its type as JSON, in binary, and then itself. */
class PackedValue {
  #at = 0;

  constructor(private readonly bytes: Buffer) {}

  isSet(path: ValuePath): boolean | undefined {
    const { kind, size } = this.#header();
    if (kind === "list" && size === 2 && FORMATS[this.bytes.readUInt8(this.#at) - 0xc4]?.[0] === "binary") {
      return hasSetAt(JSON.parse(this.#text()) as Type, path);
    }
    const [step, ...rest] = path;
    for (let index = 0; (kind === "list" || kind === "map") && step !== undefined && index < size; index++) {
      if ((kind === "map" ? this.#text() : index) === step) return this.isSet(rest);
      this.#skip();
    }
    return undefined;
  }

  #header(): Header {
    const byte = this.bytes.readUInt8(this.#at++);
    if (byte >= 0x80 && byte < 0xa0) return { kind: byte < 0x90 ? "map" : "list", size: byte & 15 };
    if (byte >= 0xa0 && byte < 0xc0) return { kind: "other", size: byte & 31 };
    const [kind, width, fixed] = FORMATS[byte - 0xc4] ?? ["other", 0, 0];
    const size = fixed + (width === 0 ? 0 : this.bytes.readUIntBE(this.#at, width));
    this.#at += width;
    return { kind, size };
  }

  #text(): string {
    const { size } = this.#header();
    this.#at += size;
    return this.bytes.toString("utf8", this.#at - size, this.#at);
  }

  #skip(): void {
    const { kind, size } = this.#header();
    if (kind !== "list" && kind !== "map") this.#at += size;
    else for (let left = kind === "map" ? 2 * size : size; left > 0; left--) this.#skip();
  }
}
