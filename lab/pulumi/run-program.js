// Runs one Pulumi program, with its config on standard input. esbuild stands in for ts-node: it checks no types, and
// takes a fraction of the time.
const { readFileSync } = require("node:fs");
require("./load-lazily.js");

// esbuild's worker thread costs more than it saves on a file or two.
process.env.ESBUILD_WORKER_THREADS = "0";
require.extensions[".ts"] = (module, file) => {
  const options = { loader: "ts", format: "cjs", target: "es2020", sourcefile: file };
  module._compile(require("esbuild").transformSync(readFileSync(file, "utf8"), options).code, file);
};

const { config, secretKeys } = JSON.parse(readFileSync(0, "utf8"));
// The SDK reads its settings from the environment once, and that must come after its entry point has set them.
require("@pulumi/pulumi/cmd/run");
require("@pulumi/pulumi/runtime/config").setAllConfig(config, secretKeys);
