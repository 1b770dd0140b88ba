import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import type { Project } from "../../config/model.ts";
import { ignoreFailure } from "../../core/diagnostics.ts";
import { cached, weakCache } from "../../core/once.ts";
import { canonical } from "../../core/stored-value.ts";
import { field, isMap, type Value } from "../../core/values.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Context } from "../model/context.ts";
import { openCopy } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";
import { APPLY_HOOKS } from "../model/stack-files.ts";

// The digests in a receipt of release 0.1 miss some files, and all hooks. For those, the receipt's commit tells what was
// applied. Where it can't, because it is not in this clone or the apply had uncommitted edits, the receipt stands.

interface AppliedCommit {
  /** The files that differ between the commit and the work tree, by their paths from the project's root. */
  readonly changed: ReadonlySet<string>;
  project?: Promise<Project | undefined>;
}

const pastsIn = weakCache(() => new Map<string, Promise<AppliedCommit>>());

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

  const { context, id } = stack;
  const now = applyHooks((await stack.files.settings()).hooks);
  const past = now.some((commands) => commands !== null) ? await pastOf(context, receipt) : undefined;
  if (!past || !context.project.files.some((file) => past.changed.has(file))) return false;
  past.project ??= projectAt(context, receipt.commit ?? "").catch(ignoreFailure);
  const then = await (await past.project)?.stacks
    .get(id)
    ?.symbolic(async () => false)
    .catch(ignoreFailure);
  return then !== undefined && canonical(applyHooks(then.hooks)) !== canonical(now);
}

async function anyChanged(
  { context }: Stack,
  receipt: Receipt,
  now: readonly string[],
  then: readonly string[],
): Promise<boolean> {
  const counted = new Set(then);
  const added = now.filter((path) => !counted.has(path));
  const past = added.length > 0 ? await pastOf(context, receipt) : undefined;
  return added.some((path) => past?.changed.has(relative(context.root, path)));
}

function pastOf(context: Context, { commit, dirty }: Receipt): Promise<AppliedCommit> | undefined {
  if (commit === undefined || dirty || !/^[0-9a-f]+$/.test(commit)) return undefined;
  return cached(pastsIn(context.git), commit, async () => {
    const names = await context.git.ask("diff", "--name-only", "--no-renames", "--no-relative", "-z", commit, "--");
    const paths = (names ?? "").split("\0").filter(Boolean);
    return { changed: new Set(paths.map((path) => relative(context.root, join(context.tree(), path)))) };
  });
}

/** Loads the project from the versions that its YAML files had in a commit. */
async function projectAt(context: Context, commit: string): Promise<Project> {
  const root = context.data.claim(`~${commit.slice(0, 12)}`).privateDir;
  for (const file of context.project.files.filter((path) => !path.startsWith(".."))) {
    const text = await context.git.ask("show", `${commit}:./${file}`);
    await mkdir(dirname(join(root, file)), { recursive: true });
    if (text !== undefined) await writeFile(join(root, file), `${text}\n`);
  }
  return (await openCopy(context, root)).project;
}

function applyHooks(hooks: Value | undefined): Value[] {
  return APPLY_HOOKS.map((name) => (isMap(hooks) ? field(hooks, name) : undefined) ?? null);
}
