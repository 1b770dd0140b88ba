import { scrypt } from "node:crypto";
import { beforeEach, expect, test, vi } from "vitest";
import { canonical } from "../../src/core/stored-value.ts";
import { reveal, Secret } from "../../src/core/values.ts";
import { digestMatches, digestValue, sha256 } from "../../src/host/hashing.ts";

vi.mock("node:crypto", async (original) => {
  const crypto = await original<typeof import("node:crypto")>();
  return { ...crypto, scrypt: vi.fn(crypto.scrypt) };
});
beforeEach(() => void vi.mocked(scrypt).mockClear());

const inputs = (name: string, password: string, pin = "1234") => ({
  name,
  login: [new Secret(password), { pin: new Secret(pin) }],
});

test("hundreds of digests that hold the same secrets cost one slow hash, and are all different", async () => {
  const values = Array.from({ length: 300 }, (_, index) => inputs(`stack-${index % 150}`, "hunter2"));
  const digests = await Promise.all(values.map((value) => digestValue(value, async () => "shop")));
  expect(new Set(digests).size).toBe(300);
  for (const [index, value] of values.entries()) expect(await digestMatches(value, digests[index] ?? "")).toBe(true);
  expect(scrypt).toHaveBeenCalledTimes(1);
});

test("each guess at any secret costs a slow hash, even for someone who knows the other secrets", async () => {
  const digest = await digestValue(inputs("a", "known"), async () => "guesses");
  for (const pin of ["0000", "0001", "0002"])
    expect(await digestMatches(inputs("a", "known", pin), digest)).toBe(false);
  expect(scrypt).toHaveBeenCalledTimes(4);
  expect(vi.mocked(scrypt).mock.calls[0]?.[3]).toEqual({ N: 16384, r: 8, p: 1 });
});

test("a digest tells any change of a value, and no change of its marks", async () => {
  const digest = await digestValue(inputs("a", "one"), async () => "marks");
  expect(await digestMatches(reveal(inputs("a", "one")), digest)).toBe(true);
  expect(await digestMatches(new Secret(reveal(inputs("a", "one"))), digest)).toBe(true);
  expect(await digestMatches(inputs("b", "one"), digest)).toBe(false);
  expect(await digestMatches(inputs("a", "1234", "one"), digest)).toBe(false);
  expect(await digestValue({ name: "a" }, async () => "marks")).toBe(`sha256:${sha256(canonical({ name: "a" }))}`);
});

test("a digest of release 0.1 still verifies", async () => {
  const digest = "scrypt:00ff:743d3d219e9a2f3131220108d9558ee00b01e1c940a8f166bd993fc7a1e07860";
  expect(await digestMatches({ password: new Secret("hunter2") }, digest)).toBe(true);
  expect(await digestMatches({ password: new Secret("hunter3") }, digest)).toBe(false);
});
