import { type Diagnostic, error, Failure } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import { readIfThere } from "../../host/files.ts";
import type { Finished } from "../../host/runner.ts";
import { type Job, UnsavedState } from "../adapter.ts";
import { addressesIn, atRisk, type Death, deathOf } from "./killed.ts";
import { diagnose } from "./messages.ts";
import type { Saved } from "./planner.ts";
import { invoke } from "./program.ts";
import { rescueAfterApply, withReserve } from "./rescue.ts";
import { readStateBytes } from "./state.ts";
import { StatePrint } from "./state-print.ts";
import { variablesAtApply } from "./variable-sources.ts";

const USUAL_OUTPUT = 16 * 2 ** 20;
const DEBUG_OUTPUT = 2 ** 30;
/** The tool's own advice on unsaved state, which names a file or a print that is no longer there. */
const OUTDATED_ADVICE = /^Failed to persist state to backend/;

export interface Application {
  readonly saved: Saved;
  readonly changes: readonly Change[];
  readonly args: readonly string[];
  readonly pushCommand: readonly string[];
}

/** Has the tool apply a saved plan. However that fails, what it made is in the state, in a rescue file or named. */
export async function applySaved(job: Job, { saved, changes, args, pushCommand }: Application): Promise<void> {
  const { program, dir, places } = saved.staged;
  const command = `${program.flavour} apply`;
  const words = ["apply", ...args, ...(await variablesAtApply(saved.staged)), saved.file] as const;
  const filter = new StatePrint();
  const vitalBytes = program.env.TF_LOG && !program.env.TF_LOG_PATH ? DEBUG_OUTPUT : USUAL_OUTPUT;
  const result = await withReserve(job.privateDir, saved.file, () =>
    invoke(program, words, { cwd: dir, live: saved.json !== undefined, filter, vitalBytes }),
  );
  if (result.exitCode === 0) return;

  const unsaved = rescueAfterApply(job, filter.state);
  const output = wholeOutput(result);
  const said = diagnose(command, result.exitCode, result.tail, places);
  const problems = said.filter(({ message }) => !OUTDATED_ADVICE.test(message));
  const killed = async (death: Death): Promise<Diagnostic | undefined> => {
    const recorded = addressesIn(await readStateBytes(job).catch(() => undefined));
    return atRisk(death, changes, recorded, output);
  };
  if (unsaved !== undefined || problems.length < said.length) {
    const cause = `${command} could not save its state, and no whole copy of that state is left`;
    const ifLost = (await killed({ cause })) ?? error("tool-failed", cause, { hint: "run the command again" });
    if (unsaved?.state === undefined) throw new Failure([ifLost, ...problems]);
    throw new UnsavedState(new Failure(problems).message, pushCommand, { ...unsaved, state: unsaved.state, ifLost });
  }
  const death = deathOf({ command, exitCode: result.exitCode, output, interrupted: job.runner.signal.aborted });
  const risk = death && (await killed(death));
  if (risk === undefined) throw new Failure(problems);
  // After a signal, the tool's last lines are only its progress.
  throw new Failure(result.exitCode > 128 ? [risk] : [risk, ...problems]);
}

/** The log has the start of a long output, and the tail has what a full disk kept out of the log. */
function wholeOutput({ output: { file, start, end }, tail }: Finished): string {
  return `${readIfThere(file)?.toString("utf8", start, end) ?? ""}\n${tail}`;
}
