import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { installers } from "../../src/ci/tools.ts";

test.each([
  ["tofu", "opentofu"],
  ["terraform", "terraform"],
  ["pulumi", "pulumi-core"],
  ["ansible", "ansible-core"],
  ["kubectl", "kubernetes-client"],
  ["helm", "kubernetes-helm"],
  ["sops", "go-sops"],
  ["conftest", "conftest"],
])("jobs install the version of %s that the tests run", (program, name) => {
  const tested = new RegExp(`^${name}=(.*)$`, "m").exec(readFileSync("lab/tools.txt", "utf8"))?.[1];
  const [installer] = installers({ programs: new Map([[program, undefined]]) });
  expect(installer?.script).toContain(tested ?? "a version");
});
