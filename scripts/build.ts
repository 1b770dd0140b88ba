import { copyFile, mkdir, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { build } from "esbuild";

const resolve = createRequire(import.meta.url).resolve;

await rm("dist/lib", { recursive: true, force: true });
await build({
  entryPoints: ["src/commands/main.ts"],
  outdir: "dist/lib",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  minifyWhitespace: true,
  minifySyntax: true,
  // oclif loads TypeScript only to run a CLI from its source.
  external: ["typescript"],
  // Bundled CommonJS packages still name their own file, and call `require` for Node's own modules.
  define: { __filename: "import.meta.filename" },
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  logLevel: "warning",
});

await mkdir("dist/wasm", { recursive: true });
await copyFile(resolve("web-tree-sitter/web-tree-sitter.wasm"), "dist/wasm/web-tree-sitter.wasm");
await copyFile(resolve("@tree-sitter-grammars/tree-sitter-hcl/tree-sitter-hcl.wasm"), "dist/wasm/tree-sitter-hcl.wasm");
