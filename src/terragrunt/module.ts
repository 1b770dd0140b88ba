import { Failure, failure, type Position } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { hasSecret, textOf, Unknown, type Value } from "../core/values.ts";
import {
  type Block,
  type BlockSchema,
  type Body,
  blocksOf,
  type Expression,
  parseBody,
  parseJsonBody,
} from "../hcl/index.ts";
import { CODE_FILE, type WorkFolder } from "./work-folder.ts";

const JSON_BLOCKS: BlockSchema = {
  variable: { labels: 1 },
  terraform: { labels: 0, blocks: { backend: { labels: 1 }, cloud: { labels: 0 } } },
};

export interface BackendBlock {
  /** A `backend` block, or a `cloud` block. */
  readonly block: Block;
  readonly at: Position;
  readonly secret: boolean;
}

/** How the tool reads the text of a `TF_VAR_*` or a `-var`: as it is, as a number or a bool, or as an expression. */
export type Reads = "text" | "scalar" | "expression";

/** What the code in a work folder declares, as far as Terragrunt's rules need it. */
export interface Declarations {
  readonly variables: ReadonlyMap<string, Reads>;
  readonly backend?: BackendBlock;
  /** The block of a generated file that waits for an output, and may hold the backend. */
  readonly waiting?: Position;
  /** The expression of each local, which OpenTofu lets a backend block use. */
  readonly locals: ReadonlyMap<string, Expression>;
  readonly defaults: ReadonlyMap<string, Expression>;
}

type ParsedCode = Map<string, Body>;

/** A generated file that waits for an output is left out. */
export function declarationsOf(folder: WorkFolder, forTerraform: boolean, parsed: ParsedCode): Declarations {
  const variables = new Map<string, Reads>();
  const locals = new Map<string, Expression>();
  const defaults = new Map<string, Expression>();
  let backend: BackendBlock | undefined;
  let waiting: Position | undefined;
  for (const name of codeFiles(folder.names(), forTerraform)) {
    const { text, at, generated, mayHoldBackend } = folder.read(name);
    if (text instanceof Unknown && mayHoldBackend) waiting = at;
    const body = parseCode(name, text, at, generated, parsed);
    for (const block of body?.blocks ?? []) {
      const {
        type,
        labels: [label = ""],
        attributes,
      } = block;
      if (type === "variable") {
        const declared = attributes.get("type")?.expression;
        if (declared || !variables.has(label)) variables.set(label, declared ? readsOf(declared) : "text");
        const preset = attributes.get("default");
        if (preset) defaults.set(label, preset.expression);
      } else if (type === "locals") for (const local of attributes.values()) locals.set(local.name, local.expression);
      const [found] = type === "terraform" ? [...blocksOf(block, "backend"), ...blocksOf(block, "cloud")] : [];
      if (found) backend = { block: found, at: generated ? at : found.at, secret: hasSecret(text) };
    }
  }
  return { variables, backend, waiting, locals, defaults };
}

/** In the order in which the tool loads them. OpenTofu takes `x.tofu` in place of `x.tf`. */
function codeFiles(names: readonly string[], forTerraform: boolean): string[] {
  const isTofu = (name: string): boolean => /\.tofu(\.json)?$/.test(name);
  const loaded = names.filter((name) => {
    if (!CODE_FILE.test(name) || name.startsWith(".")) return false;
    return isTofu(name) ? !forTerraform : forTerraform || !names.includes(name.replace(/\.tf(?=(\.json)?$)/, ".tofu"));
  });
  const isOverride = (name: string): number => Number(/(^|_)override\.(tf|tofu)(\.json)?$/.test(name));
  return loaded.sort((a, b) => isOverride(a) - isOverride(b));
}

function parseCode(
  name: string,
  content: Value,
  at: Position,
  generated: boolean,
  parsed: ParsedCode,
): Body | undefined {
  const text = textOf(content);
  if (text === undefined) return undefined;
  const file = generated ? name : at.file;
  try {
    return cached(parsed, `${file}\n${text}`, () =>
      name.endsWith(".json") ? parseJsonBody(text, file, JSON_BLOCKS) : parseBody(text, file),
    );
  } catch (thrown) {
    if (!generated || !(thrown instanceof Failure)) throw thrown;
    const line = thrown.diagnostics[0]?.at?.line;
    throw failure("module-syntax", `the generated file ${name} has a syntax error in its line ${line}`, { at });
  }
}

/** In JSON a type is a string. */
function readsOf(type: Expression): Reads {
  const word = type.kind === "variable" ? type.name : type.kind === "literal" ? type.value : undefined;
  return word === "string" ? "text" : word === "number" || word === "bool" ? "scalar" : "expression";
}
