import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { CLOUDS } from "../../src/clouds/registry.ts";
import { loadProject } from "../../src/config/load.ts";
import { diagnosticsOf } from "../../src/core/diagnostics.ts";
import { BACKENDS } from "../../src/state/registry.ts";

// Runs in a process of its own, whose memory is capped, and prints how each case ended.
const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join("\n");
const layer = (text) => ({ "live/s.yaml": text });
const using = (source, vars = "") => layer(`stacks: {a: {source: m, inputs: {x: "\${${source}}"}}}\nvars:\n${vars}`);
const growing = (count, next) =>
  using(`vars.v${count}`, `  v0: ab\n${lines(count, (i) => `  v${i + 1}: ${next(`vars.v${i}`)}`)}`);
const ten = "[0,1,2,3,4,5,6,7,8,9]";

const cases = {
  "file size": layer(`#${"x".repeat(9 << 20)}`),
  "file tokens": layer("#\n".repeat(2_000_000)),
  "flow nesting": layer("[".repeat(4_000_000)),
  "block nesting": layer(lines(2000, (i) => `${" ".repeat(i)}a:`)),
  "alias expansion": layer(`vars:\n  v0: &v0 x\n${lines(40, (i) => `  v${i + 1}: &v${i + 1} [*v${i}, *v${i}]`)}`),
  "alias nesting": layer(`vars:\n  v0: &v0 x\n${lines(200, (i) => `  v${i + 1}: &v${i + 1} [*v${i}]`)}`),
  "import depth": {
    ...layer("import: [i0.yaml]"),
    ...Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`i${i}.yaml`, `import: [i${i + 1}.yaml]`])),
  },
  "expression length": using(`'${"x".repeat(20_000)}'`),
  "expression brackets": using(`${"(".repeat(4000)}1${")".repeat(4000)}`),
  "expression chain": using(`1${"+1".repeat(4000)}`),
  "expression negations": using(`${"!".repeat(9000)}true`),
  "text doubling": growing(60, (v) => `\${${v}}\${${v}}`),
  "list doubling": growing(60, (v) => `["\${${v}}", "\${${v}}"]`),
  "map doubling": growing(60, (v) => `{a: "\${${v}}", b: "\${${v}}"}`),
  "value nesting": growing(200, (v) => `\${[${v}]}`),
  "json nesting": using(`fromjson('${"[".repeat(500)}${"]".repeat(500)}')`),
  "var chain": growing(1100, (v) => `\${${v}}`),
  loops: using(`${`${ten}.all(x, `.repeat(12)}true${")".repeat(12)}`),
  stacks: {
    ...layer(`defaults: {source: m}\nstacks:\n${lines(2000, (i) => `  s${i}:`)}`),
    ...Object.fromEntries(Array.from({ length: 60 }, (_, i) => [`live/e${i}/env.yaml`, ""])),
  },
  "regular expression": using(`'${"a".repeat(60)}!'.matches('^(a+)+$')`),
  "a chain of 2,000 stacks": layer(
    `stacks:\n  s2000: {source: m}\n${lines(2000, (i) => `  s${1999 - i}: {source: m, enabled: "\${enabled('s${2000 - i}')}", inputs: {x: "\${outputs.s${2000 - i}.x}"}}`)}`,
  ),
  "a 300 KB string and a map of 5,000": using(
    "[vars.text, vars.map.map(k, vars.map[k] + 1)]",
    `  text: ${"x".repeat(300_000)}\n  map:\n${lines(5000, (i) => `    k${i}: ${i}`)}`,
  ),
};

const root = join(process.argv[2]!, "project");
const results = {};
for (const [name, files] of Object.entries(cases)) {
  rmSync(root, { recursive: true, force: true });
  for (const [file, text] of Object.entries({
    "stackctl.yaml": "version: 1\nproject: p",
    "live/dev/env.yaml": "",
    ...files,
  })) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), text);
  }
  try {
    const tools = [{ name: "tofu", settings: z.strictObject({}), locating: [] }];
    const { stacks } = await loadProject({
      root,
      tools,
      clouds: CLOUDS,
      backends: BACKENDS,
      fulfil: async () => null,
      onSecret() {},
    });
    for (const stack of [...stacks.values()].reverse()) {
      await stack.enabled();
      await stack.dependencies(async () => true);
      await stack.view(async () => "x").inputs(undefined);
    }
    results[name] = "ok";
  } catch (thrown) {
    results[name] = diagnosticsOf(thrown)
      .map(({ code, message }) => `${code}: ${message.replace(/.*the limit is /, "")}`)
      .join("; ");
  }
}
console.log(JSON.stringify(results));
