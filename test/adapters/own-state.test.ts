import { expect, test } from "vitest";
import { ansible } from "../../src/adapters/ansible/index.ts";
import { readOwnState, writeOwnState } from "../../src/adapters/own-state.ts";
import { markSecret, Numeral, redact, reveal } from "../../src/core/values.ts";
import { adapterRig } from "../support/job.ts";

const rig = await adapterRig(ansible, {});
const outputs = Object.fromEntries([
  ["big", new Numeral("9007199254740993")],
  ["__proto__", ["plain", markSecret({ key: "hidden" })]],
]);
const state = { outputs, data: { token: markSecret("hidden") } };

async function written(id: string, content = state) {
  const place = await rig.access({ id });
  await writeOwnState(place, content);
  return place;
}

test("numbers stay exact and secrets stay marked", async () => {
  const place = await written("dev/values");
  expect(place.location.uri).toBe("stackctl.state/shop/dev/values/ansible.state.json");
  const read = { ...(await readOwnState(place))! };
  expect(reveal(read)).toEqual(reveal(state));
  expect(redact(read)).toEqual(redact(state));
});

test("the version moves with the content or its marks, and can't be computed from them", async () => {
  const version = async (id: string, content = state) =>
    (await rig.driver.state.read(await written(id, content))).version;
  const first = await version("dev/a");
  expect(
    await version("dev/a", { data: state.data, outputs: Object.fromEntries(Object.entries(outputs).reverse()) }),
  ).toBe(first);
  expect(await version("dev/b")).not.toBe(first);
  expect(await version("dev/a", { outputs, data: { token: "hidden" } })).not.toBe(first);
});

test("a move that was cut off finishes, and a different state is never overwritten", async () => {
  const [from, to] = [await written("dev/from"), await rig.access({ id: "dev/to" })];
  const before = await rig.driver.state.read(from);
  await expect(rig.driver.state.move(from, await written("dev/taken"))).rejects.toThrow(/holds a different state/);
  await rig.driver.state.move(from, from);
  const cut = Object.assign(Object.create(null), {
    read: (key: string) => rig.store.read(key),
    remove: () => Promise.reject(new Error("cut off")),
  });
  await expect(rig.driver.state.move({ ...from, store: cut }, to)).rejects.toThrow("cut off");
  for (let again = 0; again < 2; again++) await rig.driver.state.move(from, to);
  expect((await rig.driver.state.read(from)).exists).toBe(false);
  expect((await rig.driver.state.read(to)).version).toBe(before.version);
});

test.each([
  ['{"version": 2}', /format version 2/],
  ['{"version": 1, "outputs": {"a": hidden', /not JSON$/],
])("%s is refused, and not overwritten", async (text, message) => {
  const place = await rig.access({ id: "dev/bad" });
  await rig.store.write(place.location.details.key!, text);
  await expect(rig.driver.state.read(place)).rejects.toThrow(message);
  await expect(writeOwnState(place, state)).rejects.toThrow(message);
});
