import { rm } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { type Failure, failure } from "../../core/diagnostics.ts";
import type { LogSpan } from "../../core/results.ts";
import { readIfThere } from "../../host/files.ts";
import type { Finished } from "../../host/runner.ts";
import type { Given, Workspace } from "./workspace.ts";

export const PROGRAM = "ansible-playbook";
const MESSAGE_LINES = 40;

/** What `assets/ansible/stackctl.py` writes. */
const reportSchema = z.object({
  check: z.boolean(),
  tasks: z.array(
    z.object({
      host: z.string(),
      name: z.string(),
      changed: z.boolean(),
      unjudged: z.boolean(),
      gathers_facts: z.boolean(),
    }),
  ),
  empty_plays: z.array(z.string()),
  failed: z.array(z.string()),
  unreachable: z.array(z.string()),
  /** Whether check mode skipped something that may set outputs, with their names unknown. */
  hidden_outputs: z.boolean(),
  outputs: z.array(
    z.object({
      name: z.string(),
      secret: z.boolean(),
      /** Whether a real run may give another value than check mode. */
      volatile: z.boolean(),
      json: z.string().optional(),
      problem: z.string().optional(),
    }),
  ),
});

export type Report = z.infer<typeof reportSchema>;

export interface Run extends Report {
  readonly kind: "finished";
  readonly display: LogSpan;
}

/** Nothing went wrong but that hosts are not there, which a dependency may yet mend. */
export interface MissingHosts {
  readonly kind: "missing-hosts";
  readonly reason: string;
  readonly failure: Failure;
}

export interface RunRequest {
  readonly playbook: "playbook" | "destroy_playbook";
  readonly check: boolean;
  readonly given: Given;
}

export async function runPlaybook(workspace: Workspace, request: RunRequest): Promise<Run | MissingHosts> {
  const { job, cwd } = workspace;
  const { inputs, settings } = request.given;
  const reportFile = join(job.privateDir, "report.json");
  await rm(reportFile, { force: true });
  const selection = workspace.selection(settings, request.playbook === "playbook" ? ["limit", "tags"] : ["limit"]);
  const args = [
    await workspace.playbook(request.playbook),
    `--extra-vars=@${await workspace.inputsFile(inputs)}`,
    ...(request.check ? ["--check"] : []),
    ...selection,
    ...job.args,
  ];
  const env = { ...(await workspace.environment(settings)), ...(await workspace.reporting(inputs, reportFile)) };
  const finished = await job.runner.run(PROGRAM, args, { cwd, env, live: !request.check });
  const text = readIfThere(reportFile)?.toString();
  if (text === undefined) {
    const stopped = toolFailure(`${PROGRAM} stopped before the end of the playbook`, finished);
    if (!finished.tail.includes("leaves us with no hosts to target")) throw stopped;
    return { kind: "missing-hosts", reason: "no host matches its limit", failure: stopped };
  }
  const report = reportSchema.parse(JSON.parse(text));
  return findProblem(workspace, report, finished, args) ?? { kind: "finished", ...report, display: finished.output };
}

/** Ansible exits 0 after doing nothing, where no host or no task was chosen. */
function findProblem(
  { job, masker }: Workspace,
  report: Report,
  finished: Finished,
  args: readonly string[],
): MissingHosts | undefined {
  const list = (names: readonly string[]): string => masker.mask(names.join(", "));
  if (report.unreachable.length > 0 && report.failed.length === 0) {
    const reason = `${list(report.unreachable)} can't be reached`;
    const hint = /Host key verification failed/.test(finished.tail)
      ? "add the host's key to known_hosts: stackctl leaves SSH's checks as they are"
      : undefined;
    return { kind: "missing-hosts", reason, failure: toolFailure(reason, finished, hint) };
  }
  if (finished.exitCode !== 0 || report.unreachable.length > 0) {
    const where = report.failed.length > 0 ? ` on ${list(report.failed)}` : "";
    // The task that failed is the last, and is itself unjudged.
    const hint =
      report.check && report.tasks.slice(0, -1).some((task) => task.changed || task.unjudged)
        ? "a plan runs in check mode: give a task that needs an earlier one's work `when: not ansible_check_mode`"
        : undefined;
    throw toolFailure(`the playbook failed${where}`, finished, hint);
  }
  const limited = args.some((arg) => /^(-l|--limit)/.test(arg));
  if (report.empty_plays.length > 0 && (!limited || report.tasks.length === 0)) {
    const reason = `no host matches "${list(report.empty_plays)}"`;
    const details = {
      at: job.positionOf(["ansible", "inventory"]),
      hint: "add the hosts to ansible.inventory, or set ansible.limit to run only some of the plays",
    };
    return { kind: "missing-hosts", reason, failure: failure("no-hosts", reason, details) };
  }
  if (args.some((arg) => arg.startsWith("--tags=")) && report.tasks.every((task) => task.gathers_facts)) {
    throw failure("no-tasks", "no task of the playbook has these tags", { at: job.positionOf(["ansible", "tags"]) });
  }
  return undefined;
}

/** With Ansible's own words: the tasks that failed, or else how its output ends. */
export function toolFailure(summary: string, { tail }: Finished, hint?: string): Failure {
  const failed = tail
    .split(/^(?=TASK \[|RUNNING HANDLER \[|PLAY |NO MORE HOSTS)/m)
    .filter((part) => /^(fatal: |failed: |\[ERROR\]|ERROR!)/m.test(part) && !/^\.\.\.ignoring/m.test(part));
  const lines = (failed.join("") || tail).replace(/ \*+$/gm, "").trim().split("\n");
  return failure("tool-failed", [summary, ...lines.slice(-MESSAGE_LINES)].join("\n"), { hint });
}
