import { writeFile } from "node:fs/promises";
import { build } from "esbuild";

/**
 * Turns each chunk of a bundle into CommonJS, which Node loads faster than ES modules. It takes a second pass, because
 * esbuild splits only ES modules into chunks.
 */
export async function toCommonJs(dir: string): Promise<void> {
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
  }
}
