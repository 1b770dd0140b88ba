import { Cancelled, diagnosticsOf, Failure } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import type { Stack } from "./stack.ts";
import { moveState } from "./state-upkeep.ts";

export interface Move {
  readonly id: string;
  /** Absent if an earlier run made this move. */
  readonly from?: string;
  readonly to: string;
}

/**
 * Brings along the state of each stack that has some elsewhere: under `oldName` in its environment, or else under its
 * own. It is an error if none has, or ever had.
 */
export async function moveAll(
  stacks: readonly Stack[],
  oldName: string | undefined,
  io: Io,
  interrupt: AbortSignal,
): Promise<Move[]> {
  const moves: Move[] = [];
  let nothingToMove: Failure | undefined;
  for (const stack of stacks) {
    if (interrupt.aborted) throw new Cancelled();
    try {
      moves.push({
        id: stack.id,
        ...(await moveState(`${stack.environment.name}/${oldName ?? stack.name}`, stack, io)),
      });
    } catch (thrown) {
      if (!(thrown instanceof Failure) || diagnosticsOf(thrown)[0]?.code !== "nothing-to-move") throw thrown;
      nothingToMove ??= thrown;
    }
  }
  if (nothingToMove && moves.length === 0) throw nothingToMove;
  return moves;
}
