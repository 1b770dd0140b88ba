import { existsSync, realpathSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { failure } from "../core/diagnostics.ts";
import type { Env } from "../host/runner.ts";
import { createSources } from "../host/sources/index.ts";
import { type Migration, planMigration } from "./migrate.ts";
import { checkRoom, writeProject } from "./write.ts";

export interface MigrateOptions {
  readonly dir: string;
  readonly out: string;
  /** Each as `NAME=VALUE`. */
  readonly assume: readonly string[];
  readonly dryRun: boolean;
  readonly experiments?: readonly string[];
  readonly env: Env;
}

/** `root` is the new project's folder, which the positions in the diagnostics are relative to. */
export async function migrateTerragrunt(options: MigrateOptions): Promise<Migration & { readonly root: string }> {
  const { env, experiments } = options;
  if (!existsSync(options.dir)) throw failure("usage", `there is no folder ${options.dir}`);
  const assumed = new Map(options.assume.map(readAssumption));
  const [dir, out] = [realPath(resolve(options.dir)), realPath(resolve(options.out))];

  const cacheDir = await mkdtemp(join(tmpdir(), "stackctl-migrate-"));
  try {
    const sources = createSources({ cacheDir, env });
    const download = async (address: string): Promise<string> => (await sources.fetch(address)).dir;
    const migration = await planMigration({ dir, out, assumed, experiments, env, download });
    await (options.dryRun ? checkRoom : writeProject)(out, migration.files);
    return { ...migration, root: out };
  } finally {
    await rm(cacheDir, { recursive: true, force: true });
  }
}

function readAssumption(text: string): [string, string] {
  const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw failure("usage", `--assume takes NAME=VALUE, and "${text}" has no value`);
  return [name, value];
}

function realPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(realPath(dirname(path)), basename(path));
}
