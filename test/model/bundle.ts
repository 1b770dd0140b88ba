import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build, type Plugin } from "esbuild";
import { tempDir } from "../support/lab.ts";

const FAKES = resolve("test/model/fakes.ts");

/** The exports that `fakes.ts` replaces, by module. All else is the real code. */
const REPLACED: Readonly<Record<string, string>> = {
  "adapters/registry.ts": "ADAPTERS",
  "state/s3/store.ts": "s3Store",
  "clouds/secrets.ts": "readSecret",
  "host/process-runner.ts": "ProcessRunner",
  "config/yaml.ts": "readYaml",
  "core/abort.ts": "pause",
  "node:crypto": "scrypt, scryptSync",
  "node:fs/promises": "lstat, mkdir, readdir, readFile, realpath, stat",
  "node:fs": "createReadStream",
  "write-file-atomic": "default",
  execa: "execa",
};

/** These are left out, so that nothing in the model can reach a network or start a process. */
const LEFT_OUT = /^(@aws-sdk\/|@smithy\/|https-proxy-agent$|(node:)?(child_process|https?|net|tls)$)/;

const fakes: Plugin = {
  name: "fakes",
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path, resolveDir, importer, namespace }) => {
      if (LEFT_OUT.test(path)) return { path, namespace: "left-out" };
      const target = path.startsWith(".") ? resolve(resolveDir, path) : path;
      const name = target.replace(`${resolve("src")}/`, "");
      if (
        !Object.hasOwn(REPLACED, name) ||
        importer.startsWith(resolve("test/model")) ||
        importer.includes("node_modules") ||
        namespace === "fake"
      )
        return undefined;
      return { path: name, namespace: "fake", pluginData: target };
    });
    bundler.onLoad({ filter: /./, namespace: "fake" }, ({ path, pluginData: real }) => {
      const rest = ["execa", "write-file-atomic"].includes(path) ? "" : `export * from ${JSON.stringify(real)};`;
      return { contents: `${rest} export { ${REPLACED[path]} } from ${JSON.stringify(FAKES)};`, resolveDir: "." };
    });
    bundler.onLoad({ filter: /./, namespace: "left-out" }, () => ({ contents: "module.exports = {};" }));
  },
};

/**
 * Loads `play.ts` with the engine and the fakes as one file. `vi.mock` would not do: it hands out the real module when
 * two dynamic imports of it overlap.
 */
export async function loadModel(): Promise<typeof import("./play.ts")> {
  const outfile = join(tempDir(), "model.cjs");
  await build({
    entryPoints: ["test/model/play.ts"],
    outfile,
    bundle: true,
    platform: "node",
    target: "node20",
    mainFields: ["module", "main"],
    define: { "import.meta.url": JSON.stringify(pathToFileURL(resolve("src/host/package.ts"))) },
    plugins: [fakes],
  });
  return createRequire(import.meta.url)(outfile);
}
