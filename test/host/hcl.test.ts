import { cachedDataVersionTag } from "node:v8";
import { execa } from "execa";
import { expect, test } from "vitest";
import { hclParser } from "../../src/host/hcl.ts";
import { labEnv } from "../support/lab.ts";

test("loading the parser leaves V8's flags as they were, so that cached code is still accepted", async () => {
  await hclParser();
  const { stdout } = await execa("node", ["-p", "v8.cachedDataVersionTag()"], { env: labEnv(), extendEnv: false });
  expect(String(cachedDataVersionTag())).toBe(stdout);
});
