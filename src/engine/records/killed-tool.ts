import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Driver } from "../../adapters/contract/index.ts";
import { type Diagnostic, error, Failure } from "../../core/diagnostics.ts";
import { fileNameOf } from "../../core/ids.ts";
import type { DataDir } from "../../host/data-dir.ts";
import { ifWritable } from "../../host/expected.ts";
import { readIfThere } from "../../host/files.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Stack } from "../model/stack.ts";

export const TOOL_KILLED = "tool-killed";

/** What a tool that died in an apply may have made and never saved, by its adapter's account. */
export function killedIn(thrown: unknown): Diagnostic | undefined {
  return thrown instanceof Failure ? thrown.diagnostics.find(({ code }) => code === TOOL_KILLED) : undefined;
}

/** An adapter says what may have been made. This adds the hint that says how to go on. */
export function withAcknowledgeHint(id: string, thrown: unknown): unknown {
  const killed = killedIn(thrown);
  if (!killed || !(thrown instanceof Failure)) return thrown;
  return new Failure(thrown.diagnostics.map((one) => (one === killed ? { ...one, hint: acknowledgeHint(id) } : one)));
}

function acknowledgeHint(id: string): string {
  return `import or delete each of them that exists and that a plan would create, and then pass --acknowledge ${id}`;
}

/** The objection to a stack whose last apply may have made more than its state holds. */
export async function untrackedResources({ id, state }: Stack): Promise<Diagnostic | undefined> {
  const receipt = await state.receipt();
  if (receipt?.untracked === undefined) return undefined;
  const message = `the apply of ${id} that ${receipt.caller} began at ${receipt.started} was cut off`;
  return error(TOOL_KILLED, `${message}\n${receipt.untracked}`, { stack: id, hint: acknowledgeHint(id) });
}

/**
 * The receipt that an apply is left with, if its tool has left its own lock behind. A tool that outlives stackctl
 * releases that lock, so both were killed. Undefined where nothing can be missing from the state.
 */
export function afterBothKilled(receipt: Receipt, driver: Driver, data: DataDir): Receipt | undefined {
  const { outcome, operation, creating } = receipt;
  if (outcome !== "started" || operation !== "apply" || creating?.length === 0) return undefined;
  // Only a tool that holds state in memory can lose some when it is killed. The others record each step before they
  // take it.
  if (!driver.state.unpushed || readIfThere(endingFile(data, receipt))?.toString() === receipt.started)
    return undefined;
  const untracked = creating
    ? ["The tool was killed. These may now exist outside the state:", ...creating.map((one) => `  ${one}`)].join("\n")
    : "The tool was killed. Whatever it created may now exist outside the state.";
  return { ...receipt, outcome: "failed", creating: undefined, untracked };
}

/**
 * Notes on disk that the tool ended by itself. If the backend refused both the receipt and the unlock, it would
 * otherwise look killed.
 */
export function noteToolEnded(data: DataDir, receipt: Receipt): void {
  const file = endingFile(data, receipt);
  ifWritable(() => {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(file, receipt.started);
  });
}

function endingFile(data: DataDir, { id }: Receipt): string {
  return data.peek("ended", fileNameOf(id));
}
