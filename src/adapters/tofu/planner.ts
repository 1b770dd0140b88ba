import { rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import { once } from "../../core/once.ts";
import type { PlanDetails } from "../../core/results.ts";
import type { Value } from "../../core/values.ts";
import { statOf } from "../../host/files.ts";
import type { Finished } from "../../host/runner.ts";
import type { Deferral, Job } from "../adapter.ts";
import { backendFor } from "./backend.ts";
import { modulesOf } from "./code/configuration.ts";
import { Scope } from "./code/flow.ts";
import { deferralInCode, deferralInErrors, LOADED_FIRST, PROVIDERS } from "./deferral.ts";
import type { Staged } from "./initialise.ts";
import { toolErrors } from "./messages.ts";
import { detailsOf } from "./plan-details.ts";
import { PlanFile } from "./plan-file.ts";
import { mayHaveOpenSet, type PlanJson, readPlan } from "./plan-json.ts";
import { rewriteForPreview } from "./preview.ts";
import { failed, invoke } from "./program.ts";
import type { Layout, WorkFolder } from "./work-folder.ts";

/** A plan that the tool saved. */
export interface Saved {
  readonly kind: "saved";
  readonly staged: Staged;
  /** Whether it was made from code rewritten to take unknown inputs. */
  readonly rewritten: boolean;
  readonly file: string;
  readonly printed: string;
  readonly native: () => Promise<Value>;
  /** Undefined where the tool found nothing to do, which saves starting it again. */
  readonly json?: PlanJson;
  readonly details: PlanDetails;
}

/** Has the tool plan a stack, as a preview where inputs are unknown. */
export async function savePlan(job: Job, folder: WorkFolder, args: readonly string[]): Promise<Saved | Deferral> {
  const { unknown } = folder;
  const rewritten = Object.keys(unknown).length > 0;
  let layout: Layout = { backend: await backendFor(job) };
  let root = new Scope(folder.code);
  if (rewritten) {
    const early = deferralInCode(root, unknown, LOADED_FIRST);
    if (early) return early;
    // Fetched modules may hold providers too, and a mistake in the code must fail rather than wait.
    root = new Scope(await folder.installedCode(await folder.stage(layout)));
    requireReadable(root);
    const deferral = deferralInCode(root, unknown, PROVIDERS);
    if (deferral) return deferral;
    layout = { ...layout, rewrite: rewriteForPreview(folder.code, unknown) };
  }

  const file = join(job.privateDir, "plan.tfplan");
  rmSync(file, { force: true });
  const unlocked = job.access === "read" || rewritten ? ["-lock=false"] : [];
  const { staged, result } = await folder.attempt(layout, ({ program, dir, variables }) => {
    job.runner.activity("planning");
    const options = [...args, ...unlocked, "-detailed-exitcode", `-out=${file}`, ...variables.args];
    return invoke(program, ["plan", ...options], { cwd: dir, capture: true });
  });
  const { program, dir, variables, places } = staged;
  // Exit code 2 is also that of a crash, which saves no plan.
  const changed = result.exitCode === 2 && statOf(file) !== undefined;
  if (result.exitCode !== 0 && !changed) {
    const errors = toolErrors(await wholeOutput(result));
    const deferral = deferralInErrors(errors, root, unknown, job.pendingDependencies);
    if (deferral && !job.runner.signal.aborted) return deferral;
    throw failed(program, "plan", result, places);
  }
  const native = once(async () => {
    const shown = await invoke(program, ["show", "-json", ...variables.forLoading, file], { cwd: dir, capture: true });
    if (shown.exitCode !== 0) throw failed(program, "show", shown, places);
    return parseJson(shown.stdout);
  });
  const planFile = once(() => PlanFile.open(file));
  const json = changed ? await withOutputTypes(readPlan(await native()), planFile) : undefined;
  const details = detailsOf({ staged, json, planFile, code: () => folder.installedCode(staged) });
  return { kind: "saved", staged, rewritten, file, printed: result.stdout, native, json, details };
}

/** Where the plan file doesn't tell, a list counts as a set: dependents then know less, but nothing false. */
async function withOutputTypes(json: PlanJson, planFile: () => Promise<PlanFile | undefined>): Promise<PlanJson> {
  if (!mayHaveOpenSet(json)) return json;
  const types = await planFile();
  return { ...json, mayBeSet: (address, path) => types?.isSet(address, path) ?? true };
}

/** The tail alone could have lost the one error that rules out deferring. */
async function wholeOutput({ output: { file, start, end } }: Finished): Promise<string> {
  return (await readFile(file)).toString("utf8", start, end);
}

/** A preview rests on our own reading of the code, so a file that only the tool can read rules it out. */
function requireReadable({ code }: Scope): void {
  for (const { dir, files } of modulesOf(code)) {
    const file = files.find(({ error }) => error !== undefined);
    if (file === undefined) continue;
    const place = `${relative(code.dir, join(dir, file.name))} line ${file.error?.line}`;
    throw failure("unreadable-code", `can't preview this stack, because stackctl can't read the syntax of ${place}`, {
      hint: "apply its dependencies first, and please report this",
    });
  }
}
