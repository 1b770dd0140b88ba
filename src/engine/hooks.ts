import { relative } from "node:path";
import type { HookName, StackSettings } from "../config/model.ts";
import { failure, type Position } from "../core/diagnostics.ts";
import { hasSecret, textOf } from "../core/values.ts";
import type { Stack } from "./stack.ts";
import type { Step } from "./step.ts";

const LINES_SHOWN = 20;

/** Runs a hook's commands in turn, from the project's root, as the stack's tool would run. */
export async function runHook(step: Step, settings: StackSettings, name: HookName): Promise<void> {
  const { id, workspace } = step.stack;
  if (!settings.hooks[name]?.length) return;
  await checkUnchanged(step.stack, name);
  const activity = { stack: id, writer: "hook", late: /^after_(apply|destroy)$|^on_error$/.test(name) } as const;
  try {
    await workspace.checkout.during(activity, () => runCommands(step, settings, name));
  } finally {
    step.stack.files.refresh();
    await step.stack.files.current();
  }
  if (!activity.late && name !== "before_plan") await step.copy?.update();
}

/** A hook runs in the repository and not in the snapshot, so what it would use there must still be what the run began with. */
async function checkUnchanged({ id, files, workspace, definition }: Stack, name: HookName): Promise<void> {
  const { listed } = await files.current();
  const { repository } = workspace.checkout;
  const real = (path: string): string => repository.snapshot.real(path).path;
  const used = [...(listed.hookPaths[name] ?? []), ...(name.startsWith("before_") ? listed.source : listed.reads)];
  const changed =
    listed.hookScripts[name]?.find((path) => repository.snapshot.differs(real(path))) ??
    (await repository.firstCheckedOut(used));
  if (changed === undefined) return;
  const path = relative(workspace.options.root, changed);
  throw failure(
    "source-changed",
    `${path} has changed since this run began, and the ${name} hook of ${id} would use it`,
    {
      at: definition.positionOf(["hooks", name]),
      hint: "run the command again, and leave the checkout as it is while hooks are still to run",
    },
  );
}

async function runCommands(step: Step, settings: StackSettings, name: HookName): Promise<void> {
  const { id, environment, workspace, definition } = step.stack;
  for (const command of settings.hooks[name] ?? []) {
    const at = definition.positionOf(["hooks", name]);
    if (hasSecret(command)) {
      throw failure("secret-in-command", `a ${name} hook has a secret as an argument, for any process to see`, {
        at,
        hint: "pass it in env_vars",
      });
    }
    const [program = "", ...args] = command.map((word) => textOf(word) ?? "");
    const place = await step.workplace(settings.envVars);
    const { runner } = place;
    const positionOf = (path: readonly string[]): Position => definition.positionOf(path);
    const driver = await step.stack.driver();
    const toolEnv = await driver.hookEnv?.({ ...place, id, settings: settings.tool, positionOf });
    const env = { ...place.env, ...toolEnv };
    runner.activity(`${name} hook`);
    const { exitCode, tail } = await runner
      .run(program, args, {
        cwd: workspace.options.root,
        env: { ...env, STACKCTL_STACK: id, STACKCTL_ENV: environment.name, STACKCTL_HOOK: name },
        live: true,
      })
      .finally(() => driver.hookEnded?.(place));
    if (exitCode === 0) continue;
    const said = tail.trimEnd().split("\n").slice(-LINES_SHOWN).join("\n");
    throw failure("hook-failed", `the ${name} hook ${program} exited with ${exitCode}\n${said}`.trimEnd(), { at });
  }
}
