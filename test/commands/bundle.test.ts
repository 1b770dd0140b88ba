import { readdirSync, readFileSync } from "node:fs";
import { execa } from "execa";
import { expect, test } from "vitest";
import { BIN } from "../support/cli.ts";
import { labEnv } from "../support/lab.ts";

test("a chunk that is imported on use keeps its own default export", () => {
  const chunks = readdirSync("dist/lib").filter((name) => name.endsWith(".js"));
  const imports = chunks.flatMap(
    (name) => readFileSync(`dist/lib/${name}`, "utf8").match(/__load\("\.\/.*?"\)./g) ?? [],
  );
  expect(imports.length).toBeGreaterThan(0);
  // With a second argument, esbuild's helper makes the whole chunk the default.
  expect(imports.filter((call) => call.endsWith(","))).toEqual([]);
});

test("it starts where V8 refuses the saved bytecode, as another version of Node does", async () => {
  const { stdout } = await execa("node", ["--no-opt", BIN, "--version"], { env: labEnv(), extendEnv: false });
  expect(stdout).toMatch(/^stackctl\/\d/);
});
