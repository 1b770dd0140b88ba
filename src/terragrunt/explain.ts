import type { LayerEntry, Provenance } from "../config/model.ts";
import { Failure, failure, suggest } from "../core/diagnostics.ts";
import { stringifyJson } from "../core/json.ts";
import { formatPath, partAt, redact, SECRET_TEXT, Unknown, type Value, type ValuePath } from "../core/values.ts";
import { force, HclError, Lazy } from "../hcl/index.ts";
import { Cell } from "./cell.ts";
import type { Config } from "./config.ts";
import type { Resolution } from "./resolution.ts";

const LONGEST_TEXT = 120;
/** The words that `render` and expressions use, for those of Terragrunt's own form of a unit. */
const ALIASES: Readonly<Record<string, ValuePath>> = {
  source: ["terraform", "source"],
  local: ["locals"],
  state: ["remote_state"],
};

/** The value at a path such as `inputs.tags.env`, `locals.region` or `remote_state.config.key`. */
export async function valueAt(resolution: Resolution, path: ValuePath): Promise<Value | undefined> {
  const [first, name, ...rest] = path;
  if (first !== "inputs" || name === undefined) return configuredAt(resolution.config, path);
  return partAt(await (await resolution.variables()).value(String(name)), rest);
}

async function configuredAt(config: Config, [first = "", ...others]: ValuePath): Promise<Value | undefined> {
  const { at } = config.own.file;
  const path = [...(Object.hasOwn(ALIASES, first) ? (ALIASES[first] as ValuePath) : [first]), ...others];
  let found: Value | Lazy | undefined = config.exposed();
  for (const [index, step] of path.entries()) {
    if (!(found instanceof Lazy)) return found instanceof Unknown ? found : partAt(found, path.slice(index));
    try {
      found = await found.attribute(String(step), at);
    } catch (thrown) {
      // An error with no place comes from the name itself, and not from an expression behind it.
      const [problem] = thrown instanceof HclError ? thrown.diagnostics : [];
      throw problem && !problem.at ? failure("unknown-path", problem.message, { hint: problem.hint }) : thrown;
    }
  }
  return found === undefined ? undefined : force(found, at);
}

/** Where the value at a path was written, and all that went into it. With `hidden`, no expression is shown. */
export async function provenanceOf(
  resolution: Resolution,
  path: ValuePath,
  hidden: (input: string) => Promise<boolean>,
): Promise<Provenance> {
  const { config } = resolution;
  const trace = new Trace(config);
  const [first, name] = path;
  if (first === "inputs") {
    const variables = await resolution.variables();
    const { names } = await config.inputs().names();
    const all = [...new Set([...names, ...variables.overrides.keys()])];
    if (name !== undefined && !all.includes(String(name))) {
      throw failure("unknown-path", `inputs has no "${name}"`, { hint: suggest(String(name), all) });
    }
    for (const input of name === undefined ? all : [String(name)]) {
      const hide = await hidden(input);
      const own = formatPath(["inputs", input]);
      const cell = await config.inputs().cell(input);
      await cell?.value().catch(keepBugs);
      const overrides = variables.overrides.get(input) ?? [];
      const counts = overrides.length === 0 && (await variables.value(input).catch(() => null)) !== undefined;
      for (const piece of await config.inputs().setting(input)) {
        trace.add(piece.cell, { path: own, won: counts && (cell?.reads.has(piece.cell) ?? false), hide });
      }
      for (const [index, { at, origin, value }] of overrides.entries()) {
        const text = hide ? SECRET_TEXT : oneLine(stringifyJson(redact(value)));
        trace.layers.push({ at, role: origin, path: own, text, won: index === overrides.length - 1 });
      }
    }
  } else {
    const asking = new Cell(
      config.reading.trail,
      { name: formatPath(path), at: config.own.file.at, text: "" },
      async () => (await configuredAt(config, path)) ?? null,
    );
    await asking.get().catch((thrown: unknown) => {
      if (thrown instanceof Failure && thrown.diagnostics[0]?.code === "unknown-path") throw thrown;
      keepBugs(thrown);
    });
    for (const cell of writtenUnder(asking)) trace.add(cell, { path: cell.written.name, won: true, hide: false });
  }
  return { path: formatPath(path), layers: trace.layers, sources: trace.sources, outputs: trace.outputs };
}

/** An expression that fails is explained as far as it goes, since that is when people ask. */
function keepBugs(thrown: unknown): void {
  if (!(thrown instanceof Failure)) throw thrown;
}

/** The cells that a cell read, looking through those that only merge others. */
function writtenUnder(cell: Cell): Cell[] {
  return [...cell.reads].flatMap((read) =>
    read instanceof Cell ? (read.written.text ? [read] : writtenUnder(read)) : [],
  );
}

function oneLine(text: string): string {
  const line = text.replace(/\s+/g, " ");
  return line.length > LONGEST_TEXT ? `${line.slice(0, LONGEST_TEXT)}…` : line;
}

class Trace {
  readonly layers: LayerEntry[] = [];
  readonly sources: Provenance[] = [];
  readonly outputs: Provenance["outputs"][number][] = [];

  constructor(
    private readonly config: Config,
    private readonly seen = new Set<Cell>(),
  ) {}

  add(cell: Cell, { path, won, hide }: { path: string; won: boolean; hide: boolean }): void {
    const { at, text } = cell.written;
    const hides = hide || cell.written.name === "iam_web_identity_token" || /\bsensitive\s*\(/.test(text);
    this.layers.push({ at, role: this.#roleOf(at.file), path, text: hides ? SECRET_TEXT : oneLine(text), won });
    if (!won) return;
    const { repository } = this.config.reading;
    for (const read of cell.reads) {
      const output = read instanceof Cell ? undefined : read.output;
      if (output) this.outputs.push({ stack: repository.label(output.dir), key: output.key ?? "*", at: output.at });
    }
    for (const source of writtenUnder(cell)) {
      if (this.seen.has(source) || /^(dependency|include)\./.test(source.written.name)) continue;
      this.seen.add(source);
      const inner = new Trace(this.config, this.seen);
      inner.add(source, { path: source.written.name, won: true, hide: hides });
      this.sources.push({
        path: source.written.name,
        layers: inner.layers,
        sources: inner.sources,
        outputs: inner.outputs,
      });
    }
  }

  #roleOf(file: string): string {
    const { own, includes, autoinclude } = this.config;
    if (file === autoinclude?.file.at.file) return "autoinclude";
    const include = includes.find(({ layer }) => layer.file.at.file === file);
    return file === own.file.at.file ? "unit" : include ? `include ${include.label}`.trimEnd() : "read";
  }
}
