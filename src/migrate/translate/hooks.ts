import { resolve } from "node:path";
import { cached } from "../../core/once.ts";
import type { Value, ValueMap } from "../../core/values.ts";
import { concatenate, list, needed, Stuck, Template, text, truth } from "../symbolic/term.ts";
import type { Section, Settings } from "../terragrunt/settings.ts";
import type { Unit } from "./unit.ts";

const COMMANDS = ["plan", "apply", "destroy"];
/** A relative path or a glob, a tool that reads the module, or a relative name to remove or move. */
const USES_FOLDER =
  /(^|[\s="'])(\.{1,2}([/\s"']|$)|\*|(tofu|terraform|terragrunt|tflint)(\s|$)|(rm|mv|cp)\s+(-\S+\s+)*["']?\w)/;

export function translateHooks(unit: Unit, settings: Settings): ValueMap {
  const hooks = new Map<string, Value[]>();
  for (const when of ["before", "after", "error"] as const) {
    for (const hook of settings.sections(`${when}_hook`)) {
      unit.part(hook.at, () => {
        if (!truth(needed(hook.value.if ?? true))) return;
        for (const name of namesOf(unit, when, hook)) cached(hooks, name, () => []).push(commandOf(unit, hook));
      });
    }
  }
  return Object.fromEntries(hooks);
}

function namesOf(unit: Unit, when: "before" | "after" | "error", { label, value, at }: Section): string[] {
  const wanted = list(needed(value.commands ?? [])).map(text);
  const commands = wanted.filter((command) => COMMANDS.includes(command));
  const others = wanted.filter((command) => !COMMANDS.includes(command)).join(", ");
  if (commands.length === 0)
    throw new Stuck(`stackctl has hooks for plan, apply and destroy, and "${label}" is for ${others}`);
  if (others) unit.note(`the hook "${label}" no longer runs for ${others}`, at);

  if (
    when === "error" &&
    !list(needed(value.on_errors ?? [])).some((pattern) => /^(\(\?s\))?\.\*$/.test(text(pattern)))
  ) {
    throw new Stuck(`stackctl's on_error runs for every error, and "${label}" is only for some`);
  }
  const onError = when === "error" || (when === "after" && truth(needed(value.run_on_error ?? false)));
  if (onError && commands.length < COMMANDS.length)
    unit.note(`the hook "${label}" now runs when any command fails`, at);
  return [
    ...(when === "error" ? [] : commands.map((command) => `${when}_${command}`)),
    ...(onError ? ["on_error"] : []),
  ];
}

/** Terragrunt runs a hook in its copy of the module, and stackctl in the project's root. */
function commandOf(unit: Unit, { label, value, at }: Section): Value {
  const [program = "", ...args] = list(needed(value.execute ?? [])).map((item) => concatenate([item]));
  if (value.working_dir) {
    const dir = typeof value.working_dir === "string" ? resolve(unit.dir, value.working_dir) : value.working_dir;
    return ["sh", "-c", 'cd "$0" && exec "$@"', dir, program, ...args];
  }
  const script = typeof program === "string" && program.includes("/") ? resolve(unit.dir, program) : undefined;
  const command = [script !== undefined && unit.repository.kind(script) ? script : program, ...args];
  if (program === "echo") return command;
  const words = command.flatMap((word) => (word instanceof Template ? word.operands : [word]));
  if (USES_FOLDER.test(words.map((word) => (typeof word === "string" ? word : "/")).join(" "))) {
    throw new Stuck(`the hook "${label}" works on its current folder, and stackctl runs hooks in the project's root`);
  }
  unit.note(`the hook "${label}" now runs in the project's root, not in a copy of the module`, at);
  return command;
}
