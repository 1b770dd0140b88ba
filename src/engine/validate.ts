import type { StateSnapshot } from "../adapters/adapter.ts";
import { gather } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import type { RunResult } from "../core/results.ts";
import { guardSharedState } from "./guards/shared-state.ts";
import { guardVersions } from "./guards/versions.ts";
import { checkDefaultInputs } from "./misspelt-defaults.ts";
import { answerFrom, unknownOutputs } from "./outputs.ts";
import { resolveInputs } from "./resolve.ts";
import { type Outcome, Run, type RunOptions } from "./run.ts";
import type { Selection } from "./select.ts";
import { knownEntries } from "./stack.ts";
import type { Step } from "./step.ts";
import type { Workspace } from "./workspace.ts";

const NO_STATE: StateSnapshot = { exists: false, applied: false, outputs: async () => ({}) };

/** Checks each stack's settings, its references and its source. It needs no state, secret or credentials. */
export async function validate(
  workspace: Workspace,
  selection: Selection,
  io: Io,
  options: RunOptions,
): Promise<RunResult> {
  const run = new Run(workspace, selection, io, options);
  await gather([
    guardSharedState(workspace, selection.stacks),
    guardVersions(workspace, selection.stacks),
    checkDefaultInputs(workspace, selection.stacks, { download: true }),
    ...selection.environments.flatMap((one) => [one.state(), one.promotion(), one.release()]),
  ]);
  const declaredOutputs = answerFrom((id) => unknownOutputs(workspace.stack(id)));

  async function visit(step: Step): Promise<Outcome> {
    const { stack } = step;
    const view = stack.definition.view(declaredOutputs);
    const module = await stack.module();
    const envVars = knownEntries(await view.setting("env_vars"));
    const [inputs] = await gather([resolveInputs(stack, view, module, envVars), view.settings()]);
    const settings = { envVars, tool: knownEntries(await stack.toolSettings()) };
    const terms = { access: "read", args: options.args ?? [], backendReady: false, pendingDependencies: [] } as const;
    const job = await step.job({ module, inputs, settings }, terms);
    const session = await (await stack.driver()).prepare({
      ...job,
      state: NO_STATE,
      receiptMatches: async () => false,
    });
    await session.validate();
    return { status: "unchanged" };
  }

  return run.result("validate", await run.phase("validate", { visit }));
}
