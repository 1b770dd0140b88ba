import { readFile } from "node:fs/promises";
import type { Environment, WrittenKey } from "../config/model.ts";
import { type Diagnostic, distinct, error, Failure } from "../core/diagnostics.ts";
import { meantInstead } from "../core/misspelling.ts";
import { canonical } from "../core/stored-value.ts";
import { field } from "../core/values.ts";
import { isRemote } from "../host/sources/index.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/** A stack that is broken in another way says so in its own turn. */
async function unlessBroken<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (thrown) {
    if (thrown instanceof Failure) return undefined;
    throw thrown;
  }
}

/** The first stack for each module, one at a time, so that a search that ends early evaluates no more. */
async function* onePerModule(stacks: Iterable<Stack>): AsyncGenerator<{ stack: Stack; source: string }> {
  const seen = new Set<string>();
  for (const stack of stacks) {
    const outline = await unlessBroken(stack.outline());
    if (outline === undefined || seen.has(`${outline.tool} ${outline.source}`)) continue;
    seen.add(`${outline.tool} ${outline.source}`);
    yield { stack, source: outline.source };
  }
}

/** What a local module declares by itself. That needs none of the stack's secrets, as its generated files may. */
async function ownInputs(stack: Stack): Promise<ReadonlyMap<string, unknown> | undefined> {
  return (await (await stack.driver()).describe({ ...(await stack.folder()), generated: {} })).inputs;
}

/**
 * Refuses a key of `defaults.inputs` that no module takes, and that looks like a slip for an input of these stacks.
 * It reads other stacks' modules only once it has such a key, and never downloads one of those.
 */
export async function checkDefaultInputs(
  workspace: Workspace,
  stacks: readonly Stack[],
  { download }: { readonly download: boolean },
): Promise<void> {
  const environments = [...new Set(stacks.map(({ environment }) => environment))];
  const keys = environments.flatMap((environment) => environment.defaultInputs());
  const unclaimed = new Set(keys.map(({ name }) => name));
  if (unclaimed.size === 0) return;
  const declared = new Set<string>();
  const readRemotes = new Set<string>();
  for await (const { stack, source } of onePerModule(stacks)) {
    const remote = isRemote(source);
    if (remote && !download) continue;
    const inputs = await unlessBroken(remote ? stack.declared().then((module) => module.inputs) : ownInputs(stack));
    if (remote && inputs) readRemotes.add(source);
    for (const name of inputs?.keys() ?? []) {
      declared.add(name);
      unclaimed.delete(name);
    }
    if (unclaimed.size === 0) return;
  }

  const problems: Diagnostic[] = [];
  for (const name of unclaimed) {
    const written = keys.filter((key) => key.name === name);
    const meant = meantInstead(name, declared, (other) => written.some((key) => key.isBeside(other)));
    if (meant === undefined || (await mayBeTaken(workspace, name, readRemotes))) continue;
    problems.push(...written.map((key) => misspelt(key, meant)));
  }
  if (problems.length > 0) throw new Failure(distinct(problems));
}

function misspelt({ name, at }: WrittenKey, meant: string): Diagnostic {
  return error("misspelt-name", `no module has an input "${name}", so this default has no effect`, {
    at,
    hint: `did you mean "${meant}"? If not, remove it`,
  });
}

/** Whether any stack of the project, enabled or not, takes an input, or might. */
async function mayBeTaken(workspace: Workspace, name: string, readRemotes: ReadonlySet<string>): Promise<boolean> {
  const { environments } = workspace.project;
  const stacksOf = (list: Iterable<Environment>): Stack[] =>
    [...list].flatMap(({ stacks }) => stacks.map(({ id }) => workspace.stack(id)));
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
    const inputs = await unlessBroken(ownInputs(stack));
    if (inputs?.has(name)) return true;
    if (inputs === undefined && reached.has(stack)) takingAny.push(stack);
  }
  for (const stack of takingAny) if (await unlessBroken(sourceMentions(stack, name))) return true;
  for (const stack of given) {
    const settings = await unlessBroken(stack.definition.symbolic(async () => false));
    if (settings && canonical(field(settings, "generate") ?? null).includes(name)) return true;
  }
  return false;
}

/** A playbook or a program declares no inputs, so only its text can tell. */
async function sourceMentions(stack: Stack, name: string): Promise<boolean> {
  const module = { ...(await stack.folder()), generated: {} };
  const sketch = { id: stack.id, settings: {}, inputs: async () => ({}), env: async () => ({}) };
  for (const file of (await (await stack.driver()).files(module, sketch)).source) {
    if ((await readFile(file).catch(() => undefined))?.includes(name)) return true;
  }
  return false;
}
