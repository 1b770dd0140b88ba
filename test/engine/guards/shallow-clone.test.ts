import { expect, test } from "vitest";
import { misplacedState } from "../../../src/engine/guards/new-state.ts";
import { targetStack } from "../../../src/engine/model/stack.ts";
import { cloneOf, SHOP } from "../../scenarios/made-once/support.ts";
import { project, type TestProject } from "../../support/cli.ts";
import { openProject } from "../../support/context.ts";

const ROOT = SHOP["stackctl.yaml"];

async function verdict({ root, env }: TestProject, access: "read" | "write" = "write") {
  return (await misplacedState(targetStack(await openProject(root, { env, access }), "dev/net")))?.code ?? "new";
}

test("a shallow clone starts no local state where the state block may have been dropped", async () => {
  const shop = project({ ...SHOP, "stackctl.yaml": `${ROOT}state: {bucket: shop-state}\n` });
  shop.commit();
  shop.write({ "stackctl.yaml": ROOT });
  shop.commit();
  const clone = cloneOf(shop, "--depth=1");
  expect([await verdict(clone), await verdict(clone, "read")]).toEqual(["backend-unknown", "new"]);

  clone.write({ "stackctl.yaml": `${ROOT}state: {backend: local}\n` });
  expect(await verdict(clone)).toBe("new");

  // A new stack joins those that have local state here already.
  clone.write({
    "stackctl.yaml": ROOT,
    "live/dev/old.yaml": "stacks:\n  old: {source: modules/net}\n",
    "stackctl.state/shop/_stackctl/receipts/dev/old.json": "{}",
  });
  expect(await verdict(clone)).toBe("new");
});

test("a new local project needs no flag in a whole clone, or in a shallow one that has all of its history", async () => {
  const single = project(SHOP);
  single.commit();
  expect(await verdict(cloneOf(single, "--depth=1"))).toBe("new");
  single.commit();
  expect(await verdict(single)).toBe("new");

  const other = project({ "README.md": "" });
  other.commit();
  other.commit();
  const clone = cloneOf(other, "--depth=1");
  clone.write(SHOP);
  clone.commit();
  expect(await verdict(clone)).toBe("new");
});
