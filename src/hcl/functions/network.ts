import { isIPv6 } from "node:net";
import { invalid } from "../errors.ts";
import { listOf } from "../kinds.ts";
import { asWhole } from "../types.ts";
import { define, type FunctionTable, ofText, ofTwoTexts } from "./define.ts";

interface Prefix {
  /** The bits of an address: 32 or 128. */
  readonly bits: number;
  readonly length: number;
  readonly first: bigint;
}

function sizeOf({ bits, length }: Omit<Prefix, "first">): bigint {
  return 1n << BigInt(bits - length);
}

/** A zero in front of an octet means nothing to OpenTofu, where most parsers refuse it or read octal. */
function readAddress(text: string): Prefix | undefined {
  const octets = /^\d+(\.\d+){3}$/.test(text) ? text.split(".").map(BigInt) : [];
  if (octets.length > 0 && octets.every((octet) => octet < 256n)) {
    return { bits: 32, length: 32, first: octets.reduce((sum, octet) => (sum << 8n) + octet) };
  }
  if (!isIPv6(text) || text.includes("%")) return undefined;
  const [head = [], tail = []] = new URL(`http://[${text}]`).hostname
    .slice(1, -1)
    .split("::")
    .map((half) => half.split(":"));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill(""), ...tail];
  return { bits: 128, length: 128, first: BigInt(`0x${groups.map((group) => group.padStart(4, "0")).join("")}`) };
}

function readPrefix(text: string): Prefix {
  const [, host = "", digits] = /^(.*)\/(\d+)$/.exec(text) ?? [];
  const [address, length] = [readAddress(host), Number(digits)];
  if (address === undefined || length > address.bits) throw invalid(`"${text}" is not a prefix such as 10.0.0.0/16`);
  const { bits, first } = address;
  return { bits, length, first: first - (first % sizeOf({ bits, length })) };
}

function writeAddress(bits: number, address: bigint): string {
  if (bits === 32) return [24n, 16n, 8n, 0n].map((shift) => (address >> shift) & 255n).join(".");
  const groups = address.toString(16).padStart(32, "0").match(/..../g) ?? [];
  return new URL(`http://[${groups.join(":")}]`).hostname.slice(1, -1);
}

function extended({ bits, length }: Prefix, extra: number): Omit<Prefix, "first"> {
  if (extra < 0 || length + extra > bits) throw invalid(`a prefix of ${length} bits can't be extended by ${extra}`);
  return { bits, length: length + extra };
}

function subnets(prefix: Prefix, extras: readonly number[]): readonly string[] {
  let free = prefix.first;
  return extras.map((extra) => {
    if (extra < 1) throw invalid("each subnet must extend the prefix by at least one bit");
    const subnet = extended(prefix, extra);
    const size = sizeOf(subnet);
    const first = ((free + size - 1n) / size) * size;
    free = first + size;
    if (free > prefix.first + sizeOf(prefix)) throw invalid("the prefix has no room for all these subnets");
    return `${writeAddress(prefix.bits, first)}/${subnet.length}`;
  });
}

export const NETWORK_FUNCTIONS: FunctionTable = {
  cidrcontains: ofTwoTexts((text, other) => {
    const [outer, inner] = [readPrefix(text), readAddress(other) ?? readPrefix(other)];
    if (outer.bits !== inner.bits) throw invalid("IPv4 can't be compared with IPv6");
    return inner.first >= outer.first && inner.first + sizeOf(inner) <= outer.first + sizeOf(outer);
  }),
  cidrhost: define(["string", "number"], ([text, number]) => {
    const [prefix, host] = [readPrefix(text), asWhole(number)];
    const size = sizeOf(prefix);
    if (host >= size || host < -size) throw invalid(`the prefix has no host ${host}`);
    return writeAddress(prefix.bits, prefix.first + (host < 0n ? size : 0n) + host);
  }),
  cidrnetmask: ofText((text) => {
    const prefix = readPrefix(text);
    if (prefix.bits > 32) throw invalid("only an IPv4 prefix has a netmask");
    return writeAddress(32, 2n ** 32n - sizeOf(prefix));
  }),
  cidrsubnet: define(["string", "int", "number"], ([text, extra, number]) => {
    const [prefix, index] = [readPrefix(text), asWhole(number)];
    const subnet = extended(prefix, extra);
    if (index < 0n || index >= 1n << BigInt(extra)) throw invalid(`${extra} more bits give no subnet ${index}`);
    return `${writeAddress(prefix.bits, prefix.first + index * sizeOf(subnet))}/${subnet.length}`;
  }),
  cidrsubnets: define(["string", "...int"], ([text, ...extras]) => listOf(subnets(readPrefix(text), extras))),
};
