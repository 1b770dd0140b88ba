import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import path from "node:path";
import { inject } from "vitest";
import { type Environment, TOOLS } from "../../lab/environment.ts";
import { quickEnvironment } from "../../lab/speed-ups.ts";

let base: Environment | undefined;

/** The whole environment for a process or client under test. Each test file has its own HOME. `undefined` unsets. */
export function labEnv(extra: Record<string, string | undefined> = {}): Environment {
  base ??= fileEnvironment();
  const entries = Object.entries({ ...base, ...extra });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}

function fileEnvironment(): Environment {
  const env = quickEnvironment(tempDir(), inject("speedUps"));
  if (inject("inLab")) return env;
  // A unit test must pass where the lab is not installed, so it finds none of the lab's programs.
  const folders = env.PATH.split(path.delimiter).filter((folder) => !folder.startsWith(TOOLS));
  return { ...env, PATH: folders.join(path.delimiter) };
}

/** A new empty folder, with no symlink in its path. It is removed when the run ends. */
export function tempDir(): string {
  return mkdtempSync(inject("tempRoot") + path.sep);
}

/** Writes files below `dir`, making folders as needed, and returns `dir`. A file that starts with `#!` is executable. */
export function writeFiles(dir: string, files: Record<string, string | Uint8Array>): string {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(dir, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, content, { mode: typeof content === "string" && content.startsWith("#!") ? 0o755 : 0o644 });
  }
  return dir;
}
