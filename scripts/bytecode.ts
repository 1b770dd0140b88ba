import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { Script } from "node:vm";
import { build } from "esbuild";

/**
 * Turns each chunk of a bundle into a function for `bin/run.js` to call, and saves V8's bytecode for it. Node 20 takes
 * bytecode for a script, and not for an ES module.
 */
export async function precompile(dir: string): Promise<void> {
  // Written first: in a package of ES modules, esbuild would make a whole chunk the `default` of its import.
  await writeFile(`${dir}/package.json`, '{ "type": "commonjs" }\n');
  const { outputFiles } = await build({
    entryPoints: [`${dir}/*.js`],
    outdir: dir,
    allowOverwrite: true,
    write: false,
    // Nothing is merged, but only this mode renames the `require` that each chunk declares at its top.
    bundle: true,
    external: ["*"],
    format: "cjs",
    platform: "node",
    target: "node20",
    minifyWhitespace: true,
    supported: { "dynamic-import": false },
    define: { "import.meta": "__meta" },
    banner: { js: '(function(module,require,__meta){"use strict";const __load=require;' },
    footer: { js: "})" },
    logLevel: "error",
  });
  for (const { path, text: built } of outputFiles) {
    // What `import()` became must not meet a local variable called `require`, which the HCL parser has.
    const text = built.replace(/(?<=__toESM\d*\()require\(/g, "__load(");
    await writeFile(path, text);
    await writeFile(`${path}.bytecode`, new Script(text, { filename: basename(path) }).createCachedData());
  }
}
