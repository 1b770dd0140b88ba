import { expect, test } from "vitest";
import { gatedOrder } from "../../../src/engine/guards/gate.ts";
import { select } from "../../../src/engine/select/select.ts";
import { openProject } from "../../support/context.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

test("a gated stack that can't wait for its namesake doesn't stop the others from waiting", async () => {
  const root = writeFiles(tempDir(), {
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/stacks.yaml": "stacks: {dns: {source: m}, app: {source: m}}\n",
    "live/dev/env.yaml": "stacks: {dns: {depends_on: [prod/dns]}}\n",
    "live/prod/env.yaml": "promotion: {from: dev, gate: true}\n",
  });
  const order = await gatedOrder(await select(await openProject(root), { selectors: [] }), {});
  expect(Object.fromEntries(order)).toEqual({
    "dev/dns": ["prod/dns"],
    "prod/dns": [],
    "dev/app": [],
    "prod/app": ["dev/app"],
  });
});
