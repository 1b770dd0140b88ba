import { join, resolve } from "node:path";
import type { ErrorRule, ModuleHook } from "../config/module-settings.ts";
import { Failure, failure } from "../core/diagnostics.ts";
import { hasSecret, hasUnknown, isList, isMap, textOf, Unknown, waitsFor } from "../core/values.ts";
import { goPattern, inTurn } from "../hcl/index.ts";
import { placed } from "./cell.ts";
import type { Config } from "./config.ts";
import { fieldOf, knownField, type Section } from "./layer.ts";
import { onDisk, runCommand } from "./run-command.ts";

/** Terragrunt runs the hooks of these in the unit's own folder, before it copies anything. */
export const EARLY_COMMANDS = ["terragrunt-read-config", "init-from-module"];

/** The hooks that have a part in any of some commands, in order. One unknown value where one of them waits for an output. */
export async function hooksFor(config: Config, wanted: readonly string[]): Promise<ModuleHook[] | Unknown> {
  const { repository } = config.reading;
  const hooks: ModuleHook[] = [];
  for (const when of ["before", "after", "error"] as const) {
    for (const block of config.merged.inTerraform(`${when}_hook`)) {
      const commands = ((await knownField(block, "commands")) ?? []) as string[];
      if (!commands.some((command) => wanted.includes(command)) || (await fieldOf(block, "if")) === false) continue;
      const parts = await inTurn(["execute", "working_dir", "if"], (name) => fieldOf(block, name));
      if (hasUnknown(parts)) return new Unknown(waitsFor(parts));
      const words = isList(parts[0]) ? parts[0] : [];
      const dir = textOf(parts[1]);
      checkWords(
        words.map((word) => textOf(word) ?? ""),
        block,
      );
      hooks.push({
        name: block.label,
        when,
        commands,
        words: words.map((word) => (typeof word === "string" ? onDisk(repository, word) : word)),
        dir: dir ? onDisk(repository, resolve(repository.host.cwd, dir)) : undefined,
        runOnError: (await knownField(block, "run_on_error")) === true,
        quiet: (await knownField(block, "suppress_stdout")) === true,
        matches: when === "error" ? await matcher(block, "on_errors") : undefined,
        at: block.at,
      });
    }
  }
  return hooks;
}

/** Runs the hooks that come before a unit's files are copied, and gives what they printed. Undefined where it has none. */
export async function runEarlyHooks(config: Config): Promise<string | undefined> {
  const { repository } = config.reading;
  const hooks = await hooksFor(config, EARLY_COMMANDS);
  if (hooks instanceof Unknown) {
    const message = `a hook for ${EARLY_COMMANDS.join(" or ")} runs before outputs are known, so it can't use them`;
    throw failure("misplaced-output", message, { at: config.merged.terraform()?.at });
  }
  const printed: string[] = [];
  for (const command of EARLY_COMMANDS) {
    for (const { name, when, commands, words, dir, quiet, at } of hooks) {
      // Terragrunt has read the configuration by the time that it knows of a hook to run before that.
      if (!commands.includes(command) || when === "error" || (when === "before" && command === EARLY_COMMANDS[0]))
        continue;
      if (hasSecret(words))
        throw failure("secret-in-command", `the hook "${name}" has a secret as an argument, for any process to see`, {
          at,
        });
      const env = { TG_CTX_COMMAND: command, TG_CTX_HOOK_NAME: name };
      const text = await runCommand(repository, words as string[], dir ?? config.dir, env).catch((thrown: unknown) => {
        throw thrown instanceof Failure
          ? failure("hook-failed", `the hook "${name}" failed: ${thrown.message}`, { at })
          : thrown;
      });
      printed.push(quiet ? "" : text);
    }
  }
  return printed.length > 0 ? printed.filter(Boolean).join("\n") : undefined;
}

function checkWords(words: readonly string[], { label, at }: Section): void {
  if (!words[0]) throw failure("invalid-unit", `the hook "${label}" has no program to execute`, { at });
  if (/\bworkspace\s+(select|new)\b/.test(words.join(" "))) {
    throw failure(
      "unsupported-unit",
      `the hook "${label}" selects a workspace, and stackctl must know the state before any hook runs`,
      {
        at,
        hint: "take the hook out, and set TF_WORKSPACE in the env_vars of extra_arguments",
      },
    );
  }
}

/** The rules of the `errors` block. As in Terragrunt, one that ignores an error comes before one that tries again. */
export async function errorRules(config: Config): Promise<ErrorRule[]> {
  const blocks = (type: string): readonly Section[] => config.merged.errors()?.blocks(type) ?? [];
  const number = async (block: Section, name: string, least: number): Promise<number> => {
    const value = Number(textOf(await knownField(block, name)));
    if (value >= least) return value;
    throw failure("invalid-unit", `${name} must be at least ${least}`, { at: block.at });
  };
  const ignores = await inTurn(blocks("ignore"), async (block): Promise<ErrorRule> => {
    const signals = await knownField(block, "signals");
    const hasSignals = isMap(signals) && Object.keys(signals).length > 0;
    return {
      action: "ignore",
      name: block.label,
      matches: await ruleMatcher(block, "ignorable_errors"),
      message: textOf(await knownField(block, "message")),
      signals: hasSignals ? { file: join(config.dir, "error-signals.json"), content: signals } : undefined,
      at: block.at,
    };
  });
  const retries = await inTurn(
    blocks("retry"),
    async (block): Promise<ErrorRule> => ({
      action: "retry",
      name: block.label,
      matches: await ruleMatcher(block, "retryable_errors"),
      attempts: await number(block, "max_attempts", 1),
      delayMs: (await number(block, "sleep_interval_sec", 0)) * 1000,
    }),
  );
  return [...ignores, ...retries];
}

/** Terragrunt matches these against the message on one line, with all but a few signs taken out. */
async function ruleMatcher(block: Section, name: string): Promise<(message: string) => boolean> {
  const matches = await matcher(block, name);
  return (message) => matches(message.replace(/[^a-zA-Z0-9./'"():=-]+/g, " ").trim());
}

/** The first pattern that matches decides. In an `errors` block, one that starts with `!` decides against. */
async function matcher(block: Section, name: string): Promise<(message: string) => boolean> {
  const patterns = await inTurn(((await knownField(block, name)) ?? []) as string[], async (source) => {
    const negative = name !== "on_errors" && source.startsWith("!");
    try {
      return { negative, pattern: await goPattern(source.slice(Number(negative))) };
    } catch (thrown) {
      throw thrown instanceof Failure ? placed(thrown, block.at) : thrown;
    }
  });
  return (message) => patterns.find(({ pattern }) => pattern.matcher(message).find())?.negative === false;
}
