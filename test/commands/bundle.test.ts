import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

test("a chunk that is imported on use keeps its own default export", () => {
  const chunks = readdirSync("dist/lib").filter((name) => name.endsWith(".js"));
  const imports = chunks.flatMap(
    (name) => readFileSync(`dist/lib/${name}`, "utf8").match(/__load\("\.\/.*?"\)./g) ?? [],
  );
  expect(imports.length).toBeGreaterThan(0);
  // With a second argument, esbuild's helper makes the whole chunk the default.
  expect(imports.filter((call) => call.endsWith(","))).toEqual([]);
});
