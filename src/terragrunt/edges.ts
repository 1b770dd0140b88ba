import { basename, dirname, join, resolve } from "node:path";
import { failure, type Position } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { isList, textOf, type Value } from "../core/values.ts";
import {
  attempt,
  type Body,
  type Expression,
  evaluate,
  evaluateLazily,
  expressionsIn,
  HclError,
  partsOf,
  type Reference,
  referencesOf,
} from "../hcl/index.ts";
import type { Config } from "./config.ts";
import { knownField, type Layer, type Section } from "./layer.ts";
import { unitFolder, unitsOfStack } from "./outputs.ts";
import { AUTOINCLUDE_FILE, STACK_FILE, VALUES_FILE } from "./repository.ts";
import { UNIT } from "./schema.ts";

export interface Edge {
  /** The folder of the unit that is depended on. */
  readonly dir: string;
  /** The outputs that the files name, with `*` where the key isn't fixed. */
  readonly outputs: readonly string[];
  readonly at: Position;
  /**
   * `read` is a block of a file that the unit reads with `read_terragrunt_config`. Terragrunt takes its outputs, but
   * leaves it out of the order. `replaced` is an included block that the unit replaces, which Terragrunt still orders by.
   */
  readonly origin: "own" | "read" | "replaced";
}

/** What a file's expressions mention, found without evaluating them. */
interface Mentions {
  readonly references: readonly Reference[];
  readonly reads: readonly Expression[];
}

const mentions = new WeakMap<Body, Mentions>();

export function mentionsIn(body: Body): Mentions {
  return cached(mentions, body, () => {
    const all = expressionsIn(body);
    return { references: all.flatMap((expression) => referencesOf(expression)), reads: all.flatMap(readsIn) };
  });
}

/** The calls of `read_terragrunt_config`, each with the loop around it, without which it can't be evaluated. */
function readsIn(expression: Expression): Expression[] {
  if (expression.kind === "call" && expression.name === "read_terragrunt_config") return [expression];
  const inside = partsOf(expression).flatMap(readsIn);
  return expression.kind === "for" && inside.length > 0 ? [expression] : inside;
}

/** The units that a unit depends on. Only their paths are evaluated. */
export async function edgesOf(unit: Config): Promise<Edge[]> {
  const edges = new Map<string, Edge>();
  const add = (edge: Edge): void => {
    const first = edges.get(edge.dir) ?? edge;
    edges.set(edge.dir, { ...first, outputs: [...new Set([...first.outputs, ...edge.outputs])].sort() });
  };
  const addBlock = async (config: Config, block: Section, origin: Edge["origin"]): Promise<void> => {
    const { autoinclude } = config;
    const isAuto = autoinclude?.top.blocks("dependency").includes(block) ?? false;
    const readers = config.layers.filter((layer) => (layer === autoinclude) === isAuto);
    if ((await knownField(block, "enabled")) === false) return;
    const skipped = origin === "replaced" || (await knownField(block, "skip_outputs")) === true;
    const path = textOf(await knownField(block, "config_path"));
    if (path === undefined || (skipped && origin === "read")) return;
    if (path === "" && origin === "own") throw failure("invalid-unit", "config_path is empty", { at: block.at });
    const at = block.fields.get("config_path")?.at ?? block.at;
    const members = unitsOfStack(config.reading.repository, config.dir, path);
    for (const { dir, label } of members ?? [{ dir: unitFolder(config.dir, path), label: undefined }]) {
      const steps = ["dependency", block.label, "outputs", ...(label === undefined ? [] : [label])];
      add({ dir, outputs: skipped ? [] : origin === "read" ? ["*"] : keysAfter(readers, steps), at, origin });
    }
  };

  const blocks = blocksInUse(unit);
  for (const block of blocks) await addBlock(unit, block, "own");
  for (const cell of unit.merged.orderingPaths()) {
    const paths = await cell.known();
    for (const path of isList(paths) ? paths : []) {
      add({ dir: unitFolder(unit.dir, path as string), outputs: [], at: cell.at, origin: "own" });
    }
  }
  for (const { layer, strategy } of unit.includes) {
    for (const block of strategy === "deep" ? [] : layer.top.blocks("dependency")) {
      const isMerged = blocks.some(({ label }) => label === block.label);
      if (strategy === "shallow" && !blocks.includes(block)) await addBlock(unit, block, "replaced");
      else if (strategy === "no_merge" && !isMerged) await addBlock(unit, block, "read");
    }
  }
  // Evaluating a call opens its file, which this loop then comes to.
  for (const config of unit.opened.values()) {
    for (const layer of config.layers) await openReads(config, layer);
    for (const block of config === unit ? [] : blocksInUse(config)) await addBlock(config, block, "read");
  }
  return [...edges.values()];
}

/** Where an autoinclude and its unit have blocks of one label, each reads its own. */
function blocksInUse({ unaided, autoinclude }: Config): Section[] {
  return [...unaided.dependencyBlocks(), ...(autoinclude?.top.blocks("dependency") ?? [])];
}

/** A call may stand in a `try`, or in a branch that isn't taken. If its failure matters, the unit's own turn reports it. */
async function openReads(config: Config, { file, scope }: Layer): Promise<void> {
  for (const call of mentionsIn(file.body).reads) {
    const path = call.kind === "call" ? call.args[0] : undefined;
    await attempt(
      async () => (path && leadsNowhere(config, await evaluate(path, scope))) || evaluateLazily(call, scope),
      (thrown) => {
        if (!(thrown instanceof HclError)) throw thrown;
      },
    );
  }
}

/** Most files that units read hold only locals, and so need not be opened for each unit. */
function leadsNowhere({ dir, reading: { repository } }: Config, name: Value): boolean {
  const path = typeof name === "string" ? resolve(dir, name) : undefined;
  if (path === undefined || repository.keptKind(path) !== "file" || [STACK_FILE, VALUES_FILE].includes(basename(path)))
    return false;
  const folder = dirname(path);
  if (repository.mounts.get(folder)?.hasAutoinclude || repository.keptKind(join(folder, AUTOINCLUDE_FILE)))
    return false;
  const { body } = repository.parse(path, UNIT);
  return (
    !body.blocks.some(({ type }) => type === "dependency" || type === "include") && mentionsIn(body).reads.length === 0
  );
}

/** The keys that files name after these steps. A reference that stops before its key may use any. */
function keysAfter(layers: readonly Layer[], path: readonly string[]): string[] {
  return layers.flatMap(({ file }) =>
    mentionsIn(file.body).references.flatMap(({ steps }) =>
      path.every((step, index) => (steps[index] ?? step) === step) ? [steps[path.length] ?? "*"] : [],
    ),
  );
}
