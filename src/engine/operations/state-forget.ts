import type { Diagnostic } from "../../core/diagnostics.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Io } from "../../core/events.ts";
import type { Context } from "../model/context.ts";
import { receiptOfFormerStack, retire } from "../records/former-stacks.ts";
import { withLock } from "../records/locks.ts";

/** Stops reporting an orphan. Its state and its resources stay as they are. Returns where that state is. */
export async function forgetOrphan(context: Context, id: string, io: Io): Promise<string> {
  if (await context.project.stacks.get(id)?.enabled()) {
    throw failure("still-a-stack", `${id} is still in the files, so it is no orphan`, {
      hint: "remove or disable it first",
    });
  }
  const old = await receiptOfFormerStack(context, id);
  if (!old) throw failure("unknown-orphan", `there is no orphan "${id}"`, { hint: "`stackctl status` lists them" });
  const warn = (diagnostic: Diagnostic): void => io.emit({ type: "diagnostic", diagnostic });
  const lock = { ledger: old.ledger, id, operation: "state forget", env: context.env, warn: warn };
  await withLock(lock, () => retire(context, old, "forget"));
  return old.receipt.location.uri;
}
