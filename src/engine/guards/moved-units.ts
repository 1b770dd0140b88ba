import { type Diagnostic, error, warning } from "../../core/diagnostics.ts";
import { environmentOf, nameOf } from "../../core/ids.ts";
import type { Receipt } from "../../state/receipt.ts";
import { UnitLedger } from "../../state/unit-ledger.ts";
import type { Context } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";
import { recordedSource } from "../records/digests.ts";
import { recordedState } from "../records/orphans.ts";
import type { StateFacts } from "./facts.ts";

// The state key of a Terragrunt unit is usually its path, so moving its folder or editing the key leaves its state behind.

/** The lines that can change a unit's state key. */
const KEY_LINE = "key|prefix|path_relative";

/** A unit with no state, whose key has been edited since its last apply. */
export async function underFormerKey(stack: Stack): Promise<Diagnostic | undefined> {
  const { id, context, state, definition } = stack;
  const ledger = await state.ledger();
  const last = ledger instanceof UnitLedger ? await ledger.lastReceipt(id) : undefined;
  const { uri } = (await state.access()).location;
  if (!last?.commit || last.location.uri === uri || !(await recordedState(context, ledger, last))) return undefined;
  // With no such edit, the caller's environment chose another key, and one unit rightly has many states.
  const files = ((await definition.reading?.()) ?? []).map((file) => `:(literal)${file}`);
  const edited = await context.git.lines(
    "diff",
    "--name-only",
    `-G${KEY_LINE}`,
    "--end-of-options",
    last.commit,
    "--",
    ...files,
  );
  if (edited.length === 0) return undefined;
  return error("state-moved", `the state of ${id} is at ${last.location.uri}, but its files now say ${uri}`, {
    stack: id,
    at: definition.at,
    hint: `correct the key, or copy the state there; to start afresh, pass --allow-new ${id}`,
  });
}

/** A unit with no state, that has the module of an orphan with its name or in its folder. */
export async function underFormerPath(stack: Stack, orphans: StateFacts["orphans"]): Promise<Diagnostic | undefined> {
  const { id, context, definition } = stack;
  const source = await recordedSource(stack);
  // A unit that is its own module has its own path as its source.
  const module = (text: string, owner: string): string => (text === owner ? "." : text.replace(/\?.*/, ""));
  let sign: Diagnostic | undefined;
  for (const { receipt } of await orphans()) {
    const old = receipt.id;
    const near = nameOf(old) === nameOf(id) || environmentOf(old) === environmentOf(id);
    if (!near || module(receipt.source, old) !== module(source, id)) continue;
    if (await isOfOtherBranch(context, receipt)) {
      sign ??= warning("duplicate-of-orphan", `${id} is new, and has the source of ${old}, which another branch has`);
      continue;
    }
    const message = `${id} is new, and has the source of the orphan ${old}: it would make everything a second time`;
    const hint = `if it was moved, run \`stackctl state move ${old} ${id}\`; to start afresh, pass --allow-new ${id}`;
    return error("duplicate-of-orphan", message, { stack: id, at: definition.at, hint });
  }
  return sign;
}

/** Whether another branch applied it, and this branch has never had its folder. */
async function isOfOtherBranch({ git }: Context, { id, commit, branch }: Receipt): Promise<boolean> {
  if (commit === undefined || !(await git.lacks(commit)) || branch === (await git.branch())) return false;
  return (await git.lines("rev-list", "--max-count=1", "HEAD", "--", `:(literal)${id}`)).length === 0;
}
