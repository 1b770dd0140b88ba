import { expect, test } from "vitest";
import { markSecret, Unknown } from "../../src/core/values.ts";
import { acceptAll, HEAD, inputsOf, load, outputsFrom, shown } from "./project.ts";

test("a project's layers become stacks with their settings, edges and inputs", async () => {
  const { project, stack } = await load({
    "stackctl.yaml": `${HEAD}requires: {tofu: ">=1.10"}
aws: {region: eu-west-1}
state:
  bucket: shop-state-\${env.slug}
`,
    "live/stacks.yaml": `
vars:
  db_size: small
defaults:
  inputs:
    tags: {project: "\${project.name}", env: "\${env.name}"}
stacks:
  network:
    source: modules/network
    inputs:
      cidr: \${vars.cidr}
  orders-db:
    source: modules/database
    inputs:
      vpc_id: \${outputs.network.vpc_id}
      size: \${vars.db_size}
  app:
    tool: kubectl
    source: modules/app
    kubectl: {context: "\${env.slug}"}
    inputs:
      image: \${release.app_image}
      db_password: \${outputs.orders-db.password}
`,
    "live/prod/eu/env.yaml": `
aws: {account: 012345678901, role: deploy, plan_role: read-only}
promotion: {from: dev, gate: true}
release:
  app_image: shop:1.4.1
vars: {cidr: 10.1.0.0/16, db_size: large}
stacks:
  orders-db: {protect: true}
`,
  });
  const prod = project.environments.get("prod/eu")!;
  const tags = { project: "shop", env: "prod/eu" };
  expect(project.requires.get("tofu")?.range).toBe(">=1.10");
  expect(prod.stacks.map(({ id }) => id)).toEqual(["prod/eu/network", "prod/eu/orders-db", "prod/eu/app"]);
  expect((await prod.clouds()).aws).toEqual({
    region: "eu-west-1",
    account: "012345678901",
    role: "deploy",
    plan_role: "read-only",
  });
  expect((await prod.state()).backend).toEqual({
    kind: "s3",
    bucket: "shop-state-prod-eu",
    region: "eu-west-1",
    lock: "dynamodb",
    lockTable: "shop-state-prod-eu-locks",
  });
  expect(await prod.promotion()).toEqual({ from: "dev", gate: true });
  expect(await prod.release()).toEqual({ app_image: "shop:1.4.1" });

  const db = stack("prod/eu/orders-db");
  expect(await db.dependencies(acceptAll)).toEqual([
    { id: "prod/eu/network", outputs: ["vpc_id"], at: { file: "live/stacks.yaml", line: 15, column: 15, length: 25 } },
  ]);
  const planned = { "prod/eu/network": { vpc_id: new Unknown(["prod/eu/network.vpc_id"]) } };
  expect(await inputsOf(db, planned)).toEqual({ tags, vpc_id: "(known after apply)", size: "large" });
  expect(await db.view(outputsFrom()).settings()).toMatchObject({ protect: true, tool: {} });

  const view = stack("prod/eu/app").view(outputsFrom({ "prod/eu/orders-db": { password: markSecret("hunter2") } }));
  expect(shown(await view.inputs(undefined))).toEqual({ tags, image: "shop:1.4.1", db_password: "(secret)" });
  expect(await view.settings()).toMatchObject({ tool: { context: "prod-eu" } });
  expect(shown(view.used())).toEqual({
    outputs: { "prod/eu/orders-db": { password: "(secret)" } },
    release: { app_image: "shop:1.4.1" },
  });
  expect((await db.symbolic(acceptAll)).inputs).toEqual({ tags, vpc_id: "${outputs.network.vpc_id}", size: "large" });
});
