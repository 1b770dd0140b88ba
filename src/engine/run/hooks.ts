import { relative } from "node:path";
import type { HookName, StackSettings } from "../../config/model.ts";
import { failure, type Position } from "../../core/diagnostics.ts";
import { hasSecret, textOf } from "../../core/values.ts";
import type { StatelessStack } from "../model/stack.ts";
import { workplaceOf } from "./job.ts";
import type { JobCopy } from "./job-copy.ts";
import type { Task } from "./task.ts";

const LINES_SHOWN = 20;

/** Runs a hook's commands in turn, from the project's root, as the stack's tool would run. What they write reaches `copy`. */
export async function runHook(task: Task, settings: StackSettings, name: HookName, copy?: JobCopy): Promise<void> {
  const { id, context } = task.stack;
  if (settings.moduleHooks || !settings.hooks[name]?.length) return;
  await checkUnchanged(task.stack, name);
  const activity = { stack: id, writer: "hook", late: /^after_(apply|destroy)$|^on_error$/.test(name) } as const;
  try {
    await context.checkout.during(activity, () => runCommands(task, settings, name));
  } finally {
    task.stack.files.invalidate();
    await task.stack.files.current();
  }
  await copy?.update();
}

/**
 * A hook runs in the repository, not in the snapshot. So the files that it uses must not have changed since the run
 * began.
 */
async function checkUnchanged({ id, files, context, definition }: StatelessStack, name: HookName): Promise<void> {
  const { listed } = await files.current();
  const { repository } = context.checkout;
  const real = (path: string): string => repository.snapshot.real(path).path;
  const used = [...(listed.hookPaths[name] ?? []), ...(name.startsWith("before_") ? listed.source : listed.reads)];
  const changed =
    listed.hookScripts[name]?.find((path) => repository.snapshot.differs(real(path))) ??
    (await repository.firstCheckedOut(used));
  if (changed === undefined) return;
  const path = relative(context.root, changed);
  throw failure(
    "source-changed",
    `${path} has changed since this run began, and the ${name} hook of ${id} would use it`,
    {
      at: definition.positionOf(["hooks", name]),
      hint: "run the command again, and leave the checkout as it is while hooks are still to run",
    },
  );
}

async function runCommands(task: Task, settings: StackSettings, name: HookName): Promise<void> {
  const { id, environment, context, definition } = task.stack;
  for (const command of settings.hooks[name] ?? []) {
    const at = definition.positionOf(["hooks", name]);
    if (hasSecret(command)) {
      throw failure("secret-in-command", `a ${name} hook has a secret as an argument, for any process to see`, {
        at,
        hint: "pass it in env_vars",
      });
    }
    const [program = "", ...args] = command.map((word) => textOf(word) ?? "");
    const place = await workplaceOf(task, settings.envVars);
    const { runner } = place;
    const positionOf = (path: readonly string[]): Position => definition.positionOf(path);
    const driver = await task.stack.config.driver();
    const toolEnv = await driver.run.hookEnv?.({ settings: settings.tool, positionOf }, place);
    const env = { ...place.env, ...toolEnv };
    runner.activity(`${name} hook`);
    const { exitCode, tail } = await runner
      .run(program, args, {
        cwd: context.root,
        env: { ...env, STACKCTL_STACK: id, STACKCTL_ENV: environment.name, STACKCTL_HOOK: name },
        live: true,
      })
      .finally(() => driver.run.hookEnded?.(place));
    if (exitCode === 0) continue;
    const said = tail.trimEnd().split("\n").slice(-LINES_SHOWN).join("\n");
    throw failure("hook-failed", `the ${name} hook ${program} exited with ${exitCode}\n${said}`.trimEnd(), { at });
  }
}
