import { expect, it } from "vitest";
import { Secret } from "../../../src/core/values.ts";
import { problems, tofuRig } from "./rig.ts";

async function locationOf(type: string, config: object, more: object = {}) {
  const rig = await tofuRig({ "module/main.tf": "" });
  return (await rig.access({ settings: { backend: { type, config }, ...more } })).location;
}

it.each<[string, (password: string) => object]>([
  ["pg", (password) => ({ conn_str: `postgres://me:${password}@db/state?sslmode=require` })],
  ["pg", (password) => ({ conn_str: new Secret(`host=db user=me password=${password} dbname=state`) })],
  ["http", (password) => ({ address: `https://me:${password}@state.example/a` })],
  ["http", (password) => ({ address: `https://state.example/a?sig=${password}`, headers: { "X-Own": password } })],
  ["kubernetes", (password) => ({ secret_suffix: "a", token: password, exec: { args: [password] } })],
  ["consul", (password) => ({ path: "a", access_token: password, datacenter: "one", ca_file: new Secret(password) })],
])("the location of a %s state holds no credential, and outlasts a new one", async (type, config) => {
  const [before, after] = [await locationOf(type, config("hunter-2")), await locationOf(type, config("hunter-3"))];
  expect(JSON.stringify(before)).not.toContain("hunter");
  expect(after).toEqual(before);
});

it("tells states apart by server, database, schema and workspace", async () => {
  const at = (url: string, more = {}) => ({ conn_str: new Secret(`postgres://me:pass@${url}`), ...more });
  const all = [
    await locationOf("pg", at("db/a")),
    await locationOf("pg", at("other/a")),
    await locationOf("pg", at("db/b")),
    await locationOf("pg", at("db/a", { schema_name: "s" })),
    await locationOf("pg", at("db/a"), { workspace: "w" }),
  ];
  expect(new Set(all.map(({ uri }) => uri)).size).toBe(all.length);
  expect(await locationOf("pg", at("db/a"), { workspace: "default" })).toEqual(all[0]);
});

it("records a local file from the project's root, and refuses a state_key that names another place", async () => {
  expect((await locationOf("local", { path: "old/a.tfstate" })).uri).toBe("local:old/a.tfstate");
  const refused = await problems(locationOf("local", { path: "old/a.tfstate" }, { state_key: "a" }));
  expect(refused).toMatchObject([{ code: "invalid-backend" }]);
});
