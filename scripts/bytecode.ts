import { writeFile } from "node:fs/promises";
import Module from "node:module";
import { basename } from "node:path";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { build } from "esbuild";

/**
 * Turns each chunk of a bundle into CommonJS, and saves V8's bytecode for `bin/run.js` to load it with. Node 20 takes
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
    format: "cjs",
    platform: "node",
    target: "node20",
    minifyWhitespace: true,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__url" },
    banner: { js: '"use strict";const __load=require;' },
    logLevel: "error",
  });
  for (const { path, text: built } of outputFiles) {
    // What `import()` became must not meet a local variable called `require`, which the HCL parser has.
    const text = built
      .replace(/(?<=__toESM\d*\()require\(/g, "__load(")
      .replace(/\b__url\b/g, '__load("node:url").pathToFileURL(__filename).href');
    await writeFile(path, text);
    await writeFile(`${path}.bytecode`, bytecodeOf(text, basename(path)));
  }
}

/** Of every function. V8 would otherwise leave each to be compiled at its first call, in every run. */
function bytecodeOf(text: string, filename: string): Buffer {
  setFlagsFromString("--no-lazy");
  const script = new Script(Module.wrap(text), { filename });
  // Bytecode records the flags that are set as it is saved, and is refused under any others.
  setFlagsFromString("--lazy");
  return script.createCachedData();
}
