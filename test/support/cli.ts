import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa, execaSync } from "execa";
import { inject } from "vitest";
import { labEnv, tempDir, writeFiles } from "./lab.ts";

export const BIN = resolve("bin/run.js");
export const NODE = inject("speedUps").node;

export interface CliOptions {
  /** Relative to the project's root. */
  cwd?: string;
  /** Laid over the project's environment. `undefined` unsets. */
  env?: Record<string, string | undefined>;
}

/** A project in a new folder, and the built CLI to run in it. */
export function project(
  files: Record<string, string>,
  env: Record<string, string | undefined> = labEnv(),
  root = tempDir(),
) {
  writeFiles(root, files);
  const options = ({ cwd = ".", env: extra }: CliOptions = {}) =>
    ({ cwd: resolve(root, cwd), env: { ...env, ...extra }, extendEnv: false, stdin: "ignore" }) as const;
  const split = (args: string | string[]) => (typeof args === "string" ? args.split(" ") : args);

  /** Starts the CLI. Awaiting it gives `exitCode`, `stdout`, `stderr` and `all`. A string is split at spaces. */
  const run = (args: string | string[], more?: CliOptions) =>
    execa(NODE, [BIN, ...split(args)], { ...options(more), reject: false, all: true });

  /** Runs with `--json`. The document gains `text` (all that was printed), `codes`, `statuses` and `stack(id)`. */
  async function json(args: string | string[], more?: CliOptions) {
    const words = split(args);
    const at = words.includes("--") ? words.indexOf("--") : words.length;
    const { stdout, all, exitCode } = await run(words.toSpliced(at, 0, "--json"), more);
    if (!stdout.startsWith("{")) throw new Error(`no JSON from ${words.join(" ")}:\n${all}`);
    const document = JSON.parse(stdout);
    if (document.exit_code !== undefined && document.exit_code !== exitCode) {
      throw new Error(`exit_code is ${document.exit_code}, and the process exited with ${exitCode}`);
    }
    const stacks: any[] = document.stacks ?? [];
    return {
      ...document,
      text: all,
      codes: (document.diagnostics ?? []).map((diagnostic: any) => diagnostic.code),
      statuses: Object.fromEntries(stacks.map(({ id, status }) => [id, status])),
      stack: (id: string) => stacks.find((stack) => stack.id === id),
    };
  }

  /** Like `json`, but throws with all that was printed unless the exit code is 0. */
  async function ok(args: string | string[], more?: CliOptions) {
    const document = await json(args, more);
    if (document.exit_code) throw new Error(`${args} exited with ${document.exit_code}:\n${document.text}`);
    return document;
  }

  const read = (path: string) => readFileSync(join(root, path), "utf8");
  const git = (...args: string[]) => execaSync("git", args, options()).stdout;

  return {
    root,
    env,
    run,
    json,
    ok,
    read,
    git,
    exists: (path: string) => existsSync(join(root, path)),
    write: (more: Record<string, string>) => void writeFiles(root, more),
    /** Replaces text that must be there. */
    edit(path: string, from: string, to: string) {
      if (!read(path).includes(from)) throw new Error(`${path} does not hold ${from}`);
      writeFiles(root, { [path]: read(path).replace(from, () => to) });
    },
    /** Commits everything, making the repository first if need be. */
    commit(message = "change") {
      if (!existsSync(join(root, ".git"))) git("init", "-q", "-b", "main");
      git("add", "-A");
      git("commit", "-q", "--allow-empty", "-m", message);
      return git("rev-parse", "HEAD");
    },
    /** `{id: {key: value}}`, secrets revealed. */
    outputs: async (...selectors: string[]) =>
      JSON.parse((await run(["output", ...selectors, "--json", "--reveal"])).stdout),
  };
}

export type TestProject = ReturnType<typeof project>;

/** The files below a folder that hold a text. Symlinks are not followed. */
export function filesHolding(dir: string, text: string): string[] {
  if (!existsSync(dir)) return [];
  return readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
    const path = join(dir, entry.name);
    if (entry.isDirectory()) return filesHolding(path, text);
    return entry.isFile() && readFileSync(path).includes(text) ? [path] : [];
  });
}

/** A stack's changes, as `create terraform_data.this`, without those of outputs. */
export function resourceChanges(stack: { changes: { address: string; action: string }[] }): string[] {
  return stack.changes
    .filter(({ address }) => !address.startsWith("output."))
    .map(({ address, action }) => `${action} ${address}`);
}
