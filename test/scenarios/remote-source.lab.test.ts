import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

test("a module's version is promoted like any release value, and a moved tag is noticed and gated", async () => {
  const modules = project({ "net/main.tf": 'output "version" { value = 1 }\n' });
  modules.commit();
  modules.git("tag", "v1");
  const shop = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/stacks.yaml": `stacks:\n  net:\n    source: git::file://${modules.root}//net?ref=\${release.net}\n`,
    "live/dev/env.yaml": "release: {net: v1}\n",
    "live/prod/env.yaml": "promotion: {from: dev, gate: true}\nrelease: {net: v0}\n",
  });
  await shop.ok("apply dev --yes");
  await shop.ok("promote prod --apply --yes");
  expect(await shop.outputs("prod")).toEqual({ "prod/net": { version: 1 } });

  modules.edit("net/main.tf", "1", "2");
  modules.commit();
  modules.git("tag", "-f", "v1");
  expect((await shop.ok("status prod")).stacks).toMatchObject([{ status: "pending", reason: "its source changed" }]);
  expect((await shop.json("apply prod --yes")).codes).toEqual(["gate"]);
});
