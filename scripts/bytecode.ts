import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Script } from "node:vm";
import { transform } from "esbuild";

/** The banner that gives an ES module a `require`. A function is handed one. */
const OWN_REQUIRE = /^import\{createRequire as __createRequire\}.*/;

/** Turns each chunk of a bundle into a function for `bin/run.js` to call, and saves V8's bytecode for it. */
export async function precompile(dir: string): Promise<void> {
  const chunks = (await readdir(dir)).map((name) => join(dir, name));
  await Promise.all(
    chunks.map(async (file) => {
      // Node 20 takes bytecode for a script, and not for an ES module.
      const module = (await readFile(file, "utf8")).replace(OWN_REQUIRE, "");
      const { code } = await transform(module, {
        format: "cjs",
        target: "node20",
        minifyWhitespace: true,
        supported: { "dynamic-import": false },
        define: { "import.meta": "__meta" },
      });
      const source = `(function(module,require,__meta){"use strict";${code}\n})`;
      await writeFile(file, source);
      await writeFile(`${file}.bytecode`, new Script(source, { filename: file }).createCachedData());
    }),
  );
  await writeFile(join(dir, "package.json"), '{ "type": "commonjs" }\n');
}
