import { normalize } from "node:path";
import type { StackDefinition } from "../../config/model.ts";
import type { Position } from "../../core/diagnostics.ts";
import type { Fulfil } from "../../core/requests.ts";
import { field, isList, isMap, Numeral, reveal, textOf, Unknown, type Value } from "../../core/values.ts";
import { asString } from "../../hcl/index.ts";
import { BACKENDS, backendOf } from "../../state/registry.ts";
import { edgesOf } from "../../terragrunt/edges.ts";
import type { Resolution } from "../../terragrunt/resolution.ts";
import { sourceOf } from "../../terragrunt/work-folder.ts";
import type { MigratedRepository } from "../terragrunt/repository.ts";

/** One unit, read in both ways. */
export interface Pair {
  readonly direct: Resolution;
  readonly written: StackDefinition;
  /** The variables of its module, if they are all known. */
  readonly declared: ReadonlySet<string> | undefined;
  readonly repository: MigratedRepository;
  readonly fulfil: Fulfil;
  /** The ids of the enabled stacks that a dependency on a folder means. */
  stacksIn(dir: string): string[];
  /** Whether two texts are equal but for the paths that the migration moves on purpose. */
  sameText(wanted: string, written: string): boolean;
}

/** It names what differs and gives no value, since a value may come from a file that git ignores. */
export interface Difference {
  readonly what: string;
  readonly at?: Position;
}

export const COMPARISONS: Readonly<Record<string, (pair: Pair) => Promise<Difference[]>>> = {
  source,
  backend,
  dependencies,
  inputs,
};

async function source({ direct: { config }, written, repository }: Pair): Promise<Difference[]> {
  const [wanted, outline] = [await sourceOf(config), await written.outline()];
  const same =
    wanted.kind === "remote"
      ? wanted.address === outline.source
      : repository.relative(wanted.dir) === normalize(outline.source);
  return same ? [] : [{ what: "the source", at: config.source()?.at }];
}

async function backend({ direct, written }: Pair): Promise<Difference[]> {
  const { type, config, at } = await direct.backend();
  const block = new Map(
    Object.entries(config).flatMap(([name, value]) => (textOf(value) ? [[name, textOf(value) as string]] : [])),
  );
  const kind = BACKENDS.find(({ tofu }) => tofu.type === type);
  const wanted = kind?.tofu.locate?.(block);
  const { backend: store } = await written.environment.state();
  if (wanted === undefined || kind !== backendOf(store)) return [{ what: "the kind of backend", at }];
  const actual = { ...kind.effective(store), key: textOf((await written.locator()).state_key) };
  const lockTable = block.get("dynamodb_table");
  return Object.entries({ ...wanted.state, key: wanted.key, ...(lockTable && { lock_table: lockTable }) })
    .filter(([name, value]) => field<unknown>(actual, name) !== value)
    .map(([name]) => ({ what: `the backend's ${name}`, at }));
}

/** A block in a file that the unit only reads is an edge only where its outputs are used. */
async function dependencies({ direct, written, declared, stacksIn }: Pair): Promise<Difference[]> {
  const edges = (await edgesOf(direct.config)).flatMap(({ dir, origin, at }) =>
    stacksIn(dir).flatMap((id) => (id === written.id ? [] : [{ id, origin, at }])),
  );
  const actual = (await written.dependencies(async (input) => declared?.has(input) ?? true)).map(({ id }) => id);
  const missing = edges.filter(({ id, origin }) => origin !== "read" && !actual.includes(id));
  const extra = actual.filter((id) => !edges.some((edge) => edge.id === id)).map((id) => ({ id, at: undefined }));
  return [...missing, ...extra].map(({ id, at }) => ({ what: `the dependency on ${id}`, at }));
}

async function inputs({ direct, written, fulfil, sameText }: Pair): Promise<Difference[]> {
  const declared = new Set((await direct.declarations()).variables.keys());
  const [variables, environment] = [await direct.variables(), await direct.envVars()];
  const wanted = new Map<string, Value | undefined>();
  for (const name of declared) wanted.set(name, await variables.value(name));
  const actual = await written.view(fulfil).inputs(declared);

  const differences: Difference[] = [];
  for (const [name, value] of wanted) {
    const given = field(actual, name);
    // The tool reads a variable file by itself under both, and a `TF_VAR_*` is text that only the tool can type.
    const inFile = given === undefined && (variables.overrides.get(name)?.at(-1)?.origin ?? "-var") !== "-var";
    const inEnvironment = value === undefined && (!isMap(environment) || `TF_VAR_${name}` in environment);
    if (inFile || inEnvironment || alike(value, given, sameText)) continue;
    differences.push({ what: `the input "${name}"`, at: (await direct.config.inputs().cell(name))?.at });
  }
  return differences;
}

/** The tool converts between a string and a number or a bool at the top of a variable, and the types say how below. */
function alike(wanted: Value | undefined, given: Value | undefined, sameText: Pair["sameText"], isTop = true): boolean {
  if (wanted instanceof Unknown || given instanceof Unknown) return true;
  if (wanted === undefined || given === undefined) return wanted === given;
  const [a, b] = isTop ? [reveal(wanted), reveal(given)] : [wanted, given];
  if ((isList(a) && isList(b)) || (isMap(a) && isMap(b))) {
    const [left, right] = [new Map(Object.entries(a)), new Map(Object.entries(b))];
    return [...left.keys(), ...right.keys()].every((key) => alike(left.get(key), right.get(key), sameText, false));
  }
  const isScalar = (value: Value): boolean => value instanceof Numeral || typeof value !== "object";
  if (!isScalar(a) || !isScalar(b)) return a === b;
  return (isTop || typeof a === typeof b) && sameText(asString(a), asString(b));
}
