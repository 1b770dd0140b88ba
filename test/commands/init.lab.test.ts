import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv } from "ajv";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { NAME } from "../../src/config/schema.ts";
import { projectName } from "../../src/engine/operations/init.ts";
import { project } from "../support/cli.ts";

test("the starter applies, and its gate holds prod to what dev has run", async () => {
  const place = project({});
  expect((await place.run(["init", "my shop"])).stdout).toMatch(/project my-shop[\s\S]*cd 'my shop'\n +stackctl plan/);
  const here = { cwd: "my shop" };
  expect((await place.json("apply prod --yes", here)).text).toContain("error[gate]");
  await place.ok("apply dev --yes", here);
  expect((await place.ok("apply prod --yes", here)).statuses).toEqual({
    "prod/network": "applied",
    "prod/app": "applied",
  });
});

test("each file names a schema that is there and accepts it, and schema writes them anew", async () => {
  const place = project({});
  const { files, project: name } = await place.ok("init 2025");
  expect(name).toBe("2025");
  place.write({ "2025/stackctl.schemas/layer.json": "old", "2025/live/broken.yaml": "stacks: [" });
  await place.ok("schema", { cwd: "2025/live/dev" });
  const ajv = new Ajv({ allowUnionTypes: true, validateSchema: false, code: { optimize: false } });
  const layers = files.filter((file) => file.endsWith(".yaml")).map((file) => join("2025", file));
  expect(layers).toHaveLength(4);
  for (const file of layers) {
    const [, path] = /^# yaml-language-server: \$schema=(.*)/.exec(place.read(file))!;
    const accepts = ajv.compile(JSON.parse(place.read(join(dirname(file), path!))));
    const document = parse(place.read(file));
    expect([accepts(document), accepts({ ...document, stakcs: {} })]).toEqual([true, false]);
  }
});

test.each([
  ["modules/network/vpc.tf", ".", "in-the-way"],
  ["live/prod/terragrunt.hcl", ".", "in-the-way"],
  ["stackctl.yaml", "live/dev", "project-exists"],
  ["shop", "shop", "system-error"],
])("beside %s, init %s writes nothing", async (file, dir, code) => {
  const place = project({ [file]: "mine" });
  const before = readdirSync(place.root, { recursive: true });
  expect((await place.json(["init", dir])).codes).toEqual([code]);
  expect([readdirSync(place.root, { recursive: true }), place.read(file)]).toEqual([before, "mine"]);
});

test("any folder gives a valid name", () => {
  expect(["Café Shop", ".infra", "日本", "a.b_c"].map(projectName)).toEqual(["cafe-shop", "infra", "project", "a-b_c"]);
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (folder) => NAME.test(projectName(folder))),
    { seed: 1 },
  );
});
