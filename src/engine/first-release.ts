import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { Failure } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { canonical } from "../core/stored-value.ts";
import { field, isMap, type Value } from "../core/values.ts";
import type { Receipt } from "../state/receipt.ts";
import type { Stack } from "./stack.ts";
import { APPLY_HOOKS } from "./stack-files.ts";
import type { Workspace } from "./workspace.ts";

// The digests in a receipt of release 0.1 miss some files, and all hooks. For those, the receipt's commit tells what was
// applied. Where it can't, because it is not in this clone or the apply had uncommitted edits, the receipt stands.

interface Past {
  /** The files that differ between the commit and the work tree, by their paths from the project's root. */
  readonly changed: ReadonlySet<string>;
  project?: Promise<Workspace["project"] | undefined>;
}

const pasts = new WeakMap<Workspace, Map<string, Promise<Past>>>();

/** Whether a file that counts now, and did not count then, has changed since the apply. */
export async function sourceChangedSince(stack: Stack, receipt: Receipt): Promise<boolean> {
  if (receipt.digests.scheme !== undefined) return false;
  const { source, firstRelease } = (await stack.files.current()).listed;
  return anyChanged(stack, receipt, source, firstRelease?.source ?? source);
}

/** Whether the stack's apply hooks have changed since, or a file that its settings name and that did not count then. */
export async function hooksChangedSince(stack: Stack, receipt: Receipt): Promise<boolean> {
  const { settings, firstRelease, hookScripts } = (await stack.files.current()).listed;
  const scripts = APPLY_HOOKS.flatMap((name) => hookScripts[name] ?? []);
  if (await anyChanged(stack, receipt, [...settings, ...scripts], firstRelease?.settings ?? settings)) return true;

  const { workspace, id } = stack;
  const now = applyHooks((await stack.files.settings()).hooks);
  const past = now.some((commands) => commands !== null) ? await pastOf(workspace, receipt) : undefined;
  if (!past || !workspace.project.files.some((file) => past.changed.has(file))) return false;
  past.project ??= projectAt(workspace, receipt.commit ?? "").catch(unreadable);
  const then = await (await past.project)?.stacks
    .get(id)
    ?.symbolic(async () => false)
    .catch(unreadable);
  return then !== undefined && canonical(applyHooks(then.hooks)) !== canonical(now);
}

async function anyChanged(
  { workspace }: Stack,
  receipt: Receipt,
  now: readonly string[],
  then: readonly string[],
): Promise<boolean> {
  const counted = new Set(then);
  const added = now.filter((path) => !counted.has(path));
  const past = added.length > 0 ? await pastOf(workspace, receipt) : undefined;
  return added.some((path) => past?.changed.has(relative(workspace.options.root, path)));
}

function pastOf(workspace: Workspace, { commit, dirty }: Receipt): Promise<Past> | undefined {
  if (commit === undefined || dirty || !/^[0-9a-f]+$/.test(commit)) return undefined;
  if (!pasts.has(workspace)) pasts.set(workspace, new Map());
  return cached(pasts.get(workspace) as Map<string, Promise<Past>>, commit, async () => {
    const names = await workspace.git.ask("diff", "--name-only", "--no-renames", "--no-relative", "-z", commit, "--");
    const paths = (names ?? "").split("\0").filter(Boolean);
    return { changed: new Set(paths.map((path) => relative(workspace.options.root, join(workspace.tree(), path)))) };
  });
}

/** Loads the project from the versions that its YAML files had in a commit. */
async function projectAt(workspace: Workspace, commit: string): Promise<Workspace["project"]> {
  const root = workspace.data.claim(`~${commit.slice(0, 12)}`).privateDir;
  for (const file of workspace.project.files.filter((path) => !path.startsWith(".."))) {
    const text = await workspace.git.ask("show", `${commit}:./${file}`);
    await mkdir(dirname(join(root, file)), { recursive: true });
    if (text !== undefined) await writeFile(join(root, file), `${text}\n`);
  }
  return (await workspace.at(root)).project;
}

function applyHooks(hooks: Value | undefined): Value[] {
  return APPLY_HOOKS.map((name) => (isMap(hooks) ? field(hooks, name) : undefined) ?? null);
}

function unreadable(thrown: unknown): undefined {
  if (thrown instanceof Failure) return undefined;
  throw thrown;
}
