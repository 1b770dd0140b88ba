import { Cancelled, diagnosticsOf, Failure } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import { stateLeftBehind } from "./guards/new-state.ts";
import type { Stack } from "./stack.ts";
import { moveState } from "./state-upkeep.ts";

export interface Move {
  readonly id: string;
  /** Absent if an earlier run made this move. */
  readonly from?: string;
  readonly to: string;
}

/** Brings along the state of each stack that has some elsewhere. It is an error if none has, or ever had. */
export async function moveAll(stacks: readonly Stack[], io: Io, interrupt: AbortSignal): Promise<Move[]> {
  const moves: Move[] = [];
  let nothingToMove: Failure | undefined;
  for (const stack of stacks) {
    if (interrupt.aborted) throw new Cancelled();
    try {
      moves.push({ id: stack.id, ...(await moveState(stack.id, stack, io)) });
    } catch (thrown) {
      if (!(thrown instanceof Failure) || diagnosticsOf(thrown)[0]?.code !== "nothing-to-move") throw thrown;
      // State of another tool is refused with the same code, and must not be passed over.
      if (await stateLeftBehind(stack)) throw thrown;
      nothingToMove ??= thrown;
    }
  }
  if (nothingToMove && moves.length === 0) throw nothingToMove;
  return moves;
}
