import { execa } from "execa";
import { failure } from "../core/diagnostics.ts";
import { exitCodeOf } from "../host/process-runner.ts";
import { guardNewState } from "./guards/new-state.ts";
import type { Permissions } from "./guards/permissions.ts";
import { clearPushed, pushableArguments } from "./guards/rescue.ts";
import type { Remarks } from "./job-copy.ts";
import { MissingBackends } from "./missing-backends.ts";
import { findOrphans } from "./orphans.ts";
import { answerFrom, knownOnly, notApplied, outputsOrRecorded } from "./outputs.ts";
import { resolveStack } from "./resolve.ts";
import type { Stack } from "./stack.ts";
import { takeSnapshot } from "./stack-files.ts";
import { Step } from "./step.ts";

/** Runs any command in a stack's prepared folder and environment, on our own terminal. Resolves to its exit code. */
export async function execIn(
  stack: Stack,
  [program = "", ...args]: readonly string[],
  permissions: Permissions,
  tell: (remarks: Remarks) => Promise<void>,
): Promise<number> {
  const { id, workspace, environment } = stack;
  const missing = await MissingBackends.find(workspace, [environment]);
  const orphans = await findOrphans(workspace, [environment]);
  await guardNewState(stack, { orphans }, permissions);
  if (missing.all().length > 0) {
    throw failure("no-backend", `the backend of ${environment.name} does not exist yet`, {
      hint: `run \`stackctl bootstrap ${environment.name}\``,
    });
  }
  const resolved = await resolveStack(stack, knownOnly(answerFrom(outputsOrRecorded(stack)), notApplied));
  if (resolved.kind === "deferred") throw failure("not-applied", `${id} can't be prepared: ${resolved.reason}`);

  await takeSnapshot(workspace, [stack]);
  const words = await pushableArguments(stack, args);
  const step = new Step(stack, () => {});
  try {
    const session = await step.prepare(resolved, {
      access: "write",
      args: [],
      backendReady: true,
      pendingDependencies: [],
    });
    const exitCode = await session.exec(
      async ({ cwd, env }) => {
        const child = execa(program, words, { cwd, env, extendEnv: false, stdio: "inherit", reject: false });
        // A terminal sends Ctrl-C to the command itself. SIGTERM comes to us alone, and is passed on as gently.
        process.once("SIGTERM", () => child.kill("SIGINT"));
        return exitCodeOf(program, await child);
      },
      [program, ...args],
    );
    if (exitCode === 0) await clearPushed(stack);
    return exitCode;
  } finally {
    step.close();
    await tell(step);
  }
}
