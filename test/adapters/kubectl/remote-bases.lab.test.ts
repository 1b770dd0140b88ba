import { expect, test } from "vitest";
import { kubectl } from "../../../src/adapters/kubectl/index.ts";
import { remoteBase } from "../../../src/adapters/kubectl/remote-bases.ts";
import { project } from "../../support/cli.ts";
import { adapterRig, sketch } from "../../support/job.ts";

test.each([
  ["github.com/shop/base/config/default?ref=v1", "git::github.com/shop/base?ref=v1"],
  ["https://github.com/shop/base//config?timeout=90&ref=main", "git::https://github.com/shop/base?ref=main"],
  ["https://example.com/a/b/c.git/config?version=v2", "git::https://example.com/a/b/c.git?ref=v2"],
  ["git@example.com:shop/base.git//config", "git::git@example.com:shop/base.git"],
  ["https://github.com/shop/base/releases/download/v1/install.yaml", undefined],
  ["https://example.com/install", undefined],
  ["../missing", undefined],
])("%s is in %s", (entry, address) => {
  expect(remoteBase(entry)?.address).toBe(address);
});

test("a base's branch is resolved once for a run, and that commit is what kustomize builds", async () => {
  const base = project({
    "app/kustomization.yaml": "resources: [map.yaml]\n",
    "app/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n",
  });
  const commit = base.commit();
  const files = { "module/kustomization.yaml": `resources:\n  - file://${base.root}//app?ref=main\n` };
  const rig = await adapterRig(kubectl, files);
  const job = await rig.job();
  expect(Object.values((await rig.driver.source.revisions?.(job.stack.module, sketch())) ?? {})).toEqual([commit]);

  base.write({ "app/kustomization.yaml": "resources: [absent.yaml]\n" });
  base.commit();
  await (await rig.driver.run.prepare(job)).validate();
  await expect((await (await adapterRig(kubectl, files)).session()).validate()).rejects.toThrow("absent.yaml");
});
