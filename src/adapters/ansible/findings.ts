import { failure } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import type { Masker } from "../../core/masker.ts";
import type { Action, Change } from "../../core/results.ts";
import { sameValue } from "../../core/stored-value.ts";
import { field, markSecret, Unknown, type Value, type ValueMap } from "../../core/values.ts";
import type { DriftFindings } from "../contract/index.ts";
import { numbered } from "../output-changes.ts";
import type { Report } from "./run.ts";
import type { WorkFolder } from "./work-folder.ts";

const LISTED = 10;
const MAKE_JUDGEABLE =
  "Give a command `creates` or `removes`, and a read-only probe `check_mode: false` and `changed_when: false`";

type Task = Report["tasks"][number];
type Secrets = Pick<WorkFolder, "host" | "masker">;

/** `web1: Install nginx`. A name that comes again on a host is numbered, counting tasks that changed nothing too. */
export function taskAddresses(report: Report, which: (task: Task) => boolean, masker: Masker): string[] {
  const counts = new Map<string, number>();
  // Hosts answer in any order. The sort is stable, so each one's tasks keep theirs.
  const tasks = report.tasks.toSorted((a, b) => Number(a.host > b.host) - Number(a.host < b.host));
  return tasks.flatMap((task) => {
    const address = numbered(masker.mask(`${task.host}: ${task.name}`), counts);
    return which(task) ? [address] : [];
  });
}

export function taskChanges(report: Report, action: Action, masker: Masker): Change[] {
  const changed = taskAddresses(report, (task) => task.changed, masker);
  const unplanned = report.unplanned.map((place) => masker.mask(`${place}, and all that follows`));
  return [...changed, ...unplanned].map((address) => ({ address, action }));
}

/** The tasks that would change a host again, and why there may be more. */
export function driftOf(report: Report, masker: Masker): Pick<DriftFindings, "changes" | "unjudged"> {
  const changed = taskAddresses(report, (task) => task.changed && !task.doubtful, masker);
  const doubtful = taskAddresses(report, (task) => task.doubtful, masker);
  const reasons = [
    ...(report.unplanned.length > 0 ? [`check mode stopped at ${masker.mask(listOf(report.unplanned))}`] : []),
    ...(doubtful.length > 0 ? [`check mode could not judge ${listOf(doubtful)}. ${MAKE_JUDGEABLE}`] : []),
  ];
  return {
    changes: changed.map((address) => ({ address, action: "update" })),
    unjudged: reasons.join(". Also, ") || undefined,
  };
}

export function notesOf(report: Report, masker: Masker): string[] {
  const unjudged = taskAddresses(report, (task) => task.unjudged, masker);
  const stopped = masker.mask(listOf(report.unplanned));
  const unplanned = `the playbook can't be planned past ${stopped}. Check mode stops there, perhaps only because it did not do the earlier tasks' work. An apply runs the whole playbook`;
  return [
    ...(stopped ? [unplanned] : []),
    ...(unjudged.length > 0 ? [`check mode could not judge ${listOf(unjudged)}`] : []),
    ...report.empty_plays.map((hosts) => masker.mask(`the limit leaves no host for the play on "${hosts}"`)),
  ];
}

export function listOf(addresses: readonly string[]): string {
  const more = addresses.length > LISTED ? `; and ${addresses.length - LISTED} more` : "";
  return addresses.slice(0, LISTED).join("; ") + more;
}

export function outputsOf(report: Report, secrets: Secrets): ValueMap {
  return Object.fromEntries(report.outputs.map((output) => [output.name, outputValue(output, secrets)]));
}

/**
 * The outputs that a real run will give. One that depends on the hosts is known only if the playbook has nothing to do,
 * and check mode gives the same value as the last apply.
 */
export function plannedOutputs(report: Report, applied: ValueMap, secrets: Secrets): ValueMap {
  const settled = report.unplanned.length === 0 && !report.tasks.some((task) => task.changed || task.unjudged);
  const predict = (output: Report["outputs"][number]): Value => {
    const value = output.volatile && !settled ? undefined : outputValue(output, secrets);
    const isSure =
      value !== undefined && (!output.volatile || sameValue(value, field(applied, output.name) ?? new Unknown()));
    return isSure ? value : new Unknown([], output.secret);
  };
  return Object.fromEntries(report.outputs.map((output) => [output.name, predict(output)]));
}

function outputValue({ name, json, secret, problem }: Report["outputs"][number], { host, masker }: Secrets): Value {
  if (json === undefined) {
    throw failure("bad-output", `set_stats can't give the output "${name}": ${problem}`, {
      hint: "give the task `run_once: true` for one value, `per_host: true` for a map by host, or `aggregate: true` for a sum",
    });
  }
  const value = host.conceal(parseJson(json));
  // A secret may also be a key or a number, which the masker leaves unmarked.
  const shown = JSON.stringify(value);
  return secret || masker.mask(shown) !== shown ? markSecret(value) : value;
}
