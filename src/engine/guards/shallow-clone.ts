import { PROJECT_FILE } from "../../config/document.ts";
import { asWarning, type Diagnostic, error } from "../../core/diagnostics.ts";
import { weakCache } from "../../core/once.ts";
import type { Git } from "../../host/git.ts";
import { type Stack, stackOf } from "../model/stack.ts";

/**
 * A stack that has local state only because its files name no backend. They may have named one until lately, and only
 * git's history would lead to it. So where that history is cut off, the files have to say that local state is meant.
 */
export async function behindCutHistory(stack: Stack): Promise<Diagnostic | undefined> {
  const { id, context, definition, state } = stack;
  if (!(await isLocalByDefault(stack)) || !(await historyIsCut(context.git))) return undefined;
  // A checkout that keeps such state already has been through this.
  for (const other of await (await state.ledger()).ids()) {
    if (context.project.stacks.has(other) && (await isLocalByDefault(stackOf(context, other)))) return undefined;
  }
  const message = `${id} has no state and its files name no backend, and this clone is too shallow to tell whether they once did`;
  const found = error("backend-unknown", message, {
    stack: id,
    at: definition.at,
    hint: "if the state block was dropped, put it back; if local state is meant, write `state: {backend: local}`, or run `git fetch --unshallow`",
  });
  // A plan makes nothing.
  return context.access === "write" ? found : asWarning(found);
}

async function isLocalByDefault({ environment, state }: Stack): Promise<boolean> {
  return (await environment.state()).byDefault === true && !(await state.hasRemoteBackend());
}

/** Whether the project is older than the oldest commit that the clone has. */
const historyIsCut = weakCache(async (git: Git): Promise<boolean> => {
  if (!(await git.isShallow())) return false;
  for (const commit of await git.lines("rev-list", "--max-parents=0", "HEAD")) {
    // The commit itself still names the parents that were not fetched.
    const [headers = ""] = ((await git.ask("cat-file", "commit", commit)) ?? "").split("\n\n");
    const hasProject = (await git.ask("cat-file", "-e", `${commit}:./${PROJECT_FILE}`)) !== undefined;
    if (hasProject && /^parent /m.test(headers)) return true;
  }
  return false;
});
