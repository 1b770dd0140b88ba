import { scrypt } from "node:crypto";
import { beforeEach, expect, test, vi } from "vitest";
import { fromPlain, stringifyJson } from "../../../src/core/json.ts";
import { Masker } from "../../../src/core/masker.ts";
import type { Change, PlanDetails } from "../../../src/core/results.ts";
import { Secret, Unknown } from "../../../src/core/values.ts";
import { type Compared, compare } from "../../../src/engine/records/approval/compare.ts";
import { SecretHasher } from "../../../src/engine/records/approval/secrets.ts";

vi.mock("node:crypto", async (original) => {
  const crypto = await original<typeof import("node:crypto")>();
  return { ...crypto, scrypt: vi.fn(crypto.scrypt) };
});
beforeEach(() => void vi.mocked(scrypt).mockClear());

const masker = new Masker();
const user = (index: number, password = `hunter2-${index}`): Change => ({
  address: `user[${index}]`,
  action: "create",
  after: { password: new Secret(password) },
});
const users = (count: number, from = 0) => Array.from({ length: count }, (_, index) => user(from + index));

async function approve(changes: Change[], details?: PlanDetails, sealer = new SecretHasher()) {
  const approval = { salt: sealer.salt, changes: await sealer.hashSecrets(changes, masker, details) };
  return { approval, beyond: async (plan: Compared) => (await compare(approval, plan, masker)).differences };
}

test("400 secrets cost one slow hash, and each guess at one of them costs another", async () => {
  const { approval, beyond } = await approve(users(400));
  expect(await beyond({ changes: users(400).reverse() })).toEqual([]);
  expect(scrypt).toHaveBeenCalledTimes(1);
  expect(stringifyJson(fromPlain(approval))).not.toContain("hunter2");

  for (const guess of ["a", "b"]) {
    const lines = await beyond({ changes: users(400).with(7, user(7, guess)) });
    expect(lines).toContainEqual(expect.stringContaining("user[7]: password is not the secret value"));
  }
  expect(scrypt).toHaveBeenCalledTimes(3);
  expect(await beyond({ changes: users(400).with(0, user(0, "hunter2-1")).with(1, user(1, "hunter2-0")) })).not.toEqual(
    [],
  );
});

test("a run's first few secrets are hashed alone, and after them each stack costs one hash", async () => {
  const sealer = new SecretHasher();
  const first = await approve(users(3), {}, sealer);
  for (let stack = 1; stack <= 4; stack++) await approve(users(14, 100 * stack), {}, sealer);
  await approve(users(3), {}, sealer);
  expect(scrypt).toHaveBeenCalledTimes(3 + 4);
  expect(await first.beyond({ changes: [user(2), user(1, "other")] })).toEqual([
    "user[1]: password is not the secret value that was approved",
  ]);
});

test("an apply that was cut off can be finished, by the secrets that it has already applied", async () => {
  const output: Change = { address: "output.key", action: "create", after: new Secret("key") };
  const { beyond } = await approve([...users(30), output]);
  const done = new Map(users(10).map(({ address, after }) => [address, after]));
  const rest = { changes: users(20, 10), outputs: { key: new Secret("key") } };
  expect(await beyond({ ...rest, details: { unchanged: (address) => done.get(address) } })).toEqual([]);
  expect((await beyond(rest))[0]).toContain("hashed together with a secret that this plan lacks");
});

test("secrets may change places in a set, however many others there are", async () => {
  const set = (...members: unknown[]): Change => ({ address: "set", action: "create", after: fromPlain(members) });
  const details = { isSet: async () => true };
  const [a, b] = [new Secret("a"), new Secret("b")];
  const { beyond } = await approve([...users(30), set(a, b, new Unknown())], details);
  expect(await beyond({ changes: [...users(30), set("id", b, a)], details })).toEqual([]);
  expect(await beyond({ changes: [...users(30), set("id", b, new Secret("c"))], details })).not.toEqual([]);
});
