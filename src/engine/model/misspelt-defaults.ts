import { readFile } from "node:fs/promises";
import type { Environment, WrittenKey } from "../../config/model.ts";
import { type Diagnostic, distinct, error, ignoreFailure } from "../../core/diagnostics.ts";
import { meantInstead } from "../../core/misspelling.ts";
import { canonical } from "../../core/stored-value.ts";
import { field } from "../../core/values.ts";
import { isRemote } from "../../host/sources/index.ts";
import type { Context } from "./context.ts";
import { type Stack, stackOf } from "./stack.ts";

/** Yields one stack for each module. It is lazy, so a search that ends early evaluates no further stacks. */
async function* onePerModule(stacks: Iterable<Stack>): AsyncGenerator<{ stack: Stack; source: string }> {
  const seen = new Set<string>();
  for (const stack of stacks) {
    const outline = await stack.config.outline().catch(ignoreFailure);
    if (outline === undefined || seen.has(`${outline.tool} ${outline.source}`)) continue;
    seen.add(`${outline.tool} ${outline.source}`);
    yield { stack, source: outline.source };
  }
}

/** What a local module declares by itself. That needs none of the stack's secrets, as its generated files may. */
async function ownInputs(stack: Stack): Promise<ReadonlyMap<string, unknown> | undefined> {
  return (await (await stack.config.driver()).source.describe({ ...(await stack.config.folder()), generated: {} }))
    .inputs;
}

/**
 * Finds each key of `defaults.inputs` that no module takes, and that looks like a slip for an input of these stacks.
 * It reads other stacks' modules only once it has such a key, and never downloads one of those. A stack that is
 * broken in another way says so when it runs.
 */
export async function misspeltDefaults(
  { context, stacks }: { readonly context: Context; readonly stacks: readonly Stack[] },
  { download } = { download: true },
): Promise<Diagnostic[]> {
  const environments = [...new Set(stacks.map(({ environment }) => environment))];
  const keys = environments.flatMap((environment) => environment.defaultInputs());
  const unclaimed = new Set(keys.map(({ name }) => name));
  if (unclaimed.size === 0) return [];
  const declared = new Set<string>();
  const readRemotes = new Set<string>();
  for await (const { stack, source } of onePerModule(stacks)) {
    const remote = isRemote(source);
    if (remote && !download) continue;
    const inputs = await (remote ? stack.config.declared().then((module) => module.inputs) : ownInputs(stack)).catch(
      ignoreFailure,
    );
    if (remote && inputs) readRemotes.add(source);
    for (const name of inputs?.keys() ?? []) {
      declared.add(name);
      unclaimed.delete(name);
    }
    if (unclaimed.size === 0) return [];
  }

  const problems: Diagnostic[] = [];
  for (const name of unclaimed) {
    const written = keys.filter((key) => key.name === name);
    const meant = meantInstead(name, declared, (other) => written.some((key) => key.isBeside(other)));
    if (meant === undefined || (await mayBeTaken(context, name, readRemotes))) continue;
    problems.push(...written.map((key) => misspelt(key, meant)));
  }
  return distinct(problems);
}

function misspelt({ name, at }: WrittenKey, meant: string): Diagnostic {
  return error("misspelt-name", `no module has an input "${name}", so this default has no effect`, {
    at,
    hint: `did you mean "${meant}"? If not, remove it`,
  });
}

/** Whether any stack of the project, enabled or not, takes an input, or might. */
async function mayBeTaken(context: Context, name: string, readRemotes: ReadonlySet<string>): Promise<boolean> {
  const { environments } = context.project;
  const stacksOf = (list: Iterable<Environment>): Stack[] =>
    [...list].flatMap(({ stacks }) => stacks.map(({ id }) => stackOf(context, id)));
  const given = stacksOf(
    [...environments.values()].filter((one) => one.defaultInputs().some((key) => key.name === name)),
  );
  const reached = new Set(given);
  const takingAny: Stack[] = [];
  for await (const { stack, source } of onePerModule([...given, ...stacksOf(environments.values())])) {
    if (isRemote(source)) {
      if (reached.has(stack) && !readRemotes.has(source)) return true;
      continue;
    }
    const inputs = await ownInputs(stack).catch(ignoreFailure);
    if (inputs?.has(name)) return true;
    if (inputs === undefined && reached.has(stack)) takingAny.push(stack);
  }
  for (const stack of takingAny) if (await sourceMentions(stack, name).catch(ignoreFailure)) return true;
  for (const stack of given) {
    const settings = await stack.definition.symbolic(async () => false).catch(ignoreFailure);
    if (settings && canonical(field(settings, "generate") ?? null).includes(name)) return true;
  }
  return false;
}

/** A playbook or a program declares no inputs, so only its text can tell. */
async function sourceMentions(stack: Stack, name: string): Promise<boolean> {
  const module = { ...(await stack.config.folder()), generated: {} };
  const unresolved = { id: stack.id, settings: {}, inputs: async () => ({}), env: async () => ({}) };
  for (const file of (await (await stack.config.driver()).source.files(module, unresolved)).source) {
    if ((await readFile(file).catch(() => undefined))?.includes(name)) return true;
  }
  return false;
}
