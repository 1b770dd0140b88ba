import { dirname, isAbsolute, join, normalize } from "node:path";
import { Cancelled } from "../core/diagnostics.ts";
import { invalid } from "../hcl/index.ts";
import { statOf } from "../host/files.ts";
import type { Env } from "../host/runner.ts";
import type { Repository } from "./repository.ts";

/** Many units find their files by this command, whose answer is known without it. */
export const ASKS_FOR_ROOT = "git rev-parse --show-toplevel";
const LINES_SHOWN = 20;
const OPTIONS = ["--terragrunt-quiet", "--terragrunt-global-cache", "--terragrunt-no-cache"];

export interface Command {
  readonly words: readonly string[];
  /** Which calls share one run: those of one folder, all of them, or none. */
  readonly shared: "folder" | "everywhere" | "never";
}

/** The arguments of `run_cmd`. */
export function readCommand(args: readonly string[]): Command {
  const start = args.findIndex((word) => !OPTIONS.includes(word));
  if (start === -1) throw invalid("run_cmd needs a program to run");
  const [, everywhere, never] = OPTIONS.map((option) => args.slice(0, start).includes(option));
  if (everywhere && never) throw invalid("run_cmd can't take both --terragrunt-global-cache and --terragrunt-no-cache");
  return { words: args.slice(start), shared: everywhere ? "everywhere" : never ? "never" : "folder" };
}

/** What a command prints. A generated folder is not on disk, so its source stands in for it. */
export async function runCommand(
  repository: Repository,
  words: readonly string[],
  dir: string,
  more: Env = {},
): Promise<string> {
  const { env, signal, tree } = repository.host;
  if (words.join(" ") === ASKS_FOR_ROOT) return repository.gitRoot(dir);
  // A copy of an earlier commit is no work tree, and git must not answer there for the one around it.
  const ceiling = statOf(join(tree, ".git")) ? {} : { GIT_CEILING_DIRECTORIES: dirname(tree) };
  const [program = "", ...args] = words.map((word) => onDisk(repository, word));
  let cwd = repository.real(dir);
  while (!statOf(cwd)) cwd = dirname(cwd);
  const { execa } = await import("execa");
  const result = await execa(program, args, {
    cwd,
    env: { ...env, ...ceiling, ...more, PWD: cwd },
    extendEnv: false,
    stdin: "ignore",
    reject: false,
    stripFinalNewline: false,
    cancelSignal: signal,
  });
  if (result.isCanceled) throw new Cancelled();
  if (!result.failed) return result.stdout.replace(/\n$/, "");
  if (result.code !== undefined)
    throw invalid(`${program} can't be started: ${result.code}`, { hint: "install it, or check its path" });
  const said = result.stderr.trimEnd().split("\n").slice(-LINES_SHOWN).join("\n");
  throw invalid(`${program} ended with ${result.exitCode ?? result.signal}\n${said}`.trimEnd());
}

/** A word of a command, with a path into a generated folder turned into the path of its source. */
export function onDisk(repository: Repository, word: string): string {
  if (repository.mounts.size === 0 || !isAbsolute(word) || statOf(word)) return word;
  const real = repository.real(normalize(word));
  return statOf(real) ? real : word;
}
