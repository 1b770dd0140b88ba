import { join } from "node:path";
import { expect, test } from "vitest";
import { cliConfiguration } from "../../../src/host/sources/cli-configuration.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

test("the tools' settings are read from each place where they look, or from the one file that is named", () => {
  const names = [".tofurc", ".terraform.d/dev.tfrc", "xdg/opentofu/dev.tfrc.json", ".terraform.d/notes.txt"];
  const HOME = writeFiles(tempDir(), Object.fromEntries(names.map((name) => [name, name])));
  const read = (env: object) => cliConfiguration({ HOME, XDG_CONFIG_HOME: join(HOME, "xdg"), ...env }).match(/\S+/g);
  expect(read({})).toEqual(names.slice(0, 3));
  expect(read({ TERRAFORM_CONFIG: join(HOME, names[3]) })).toEqual([names[3]]);
});
