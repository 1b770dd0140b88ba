import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { execa } from "execa";
import { statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import { Cache } from "../../host/sources/cache.ts";
import { type Fetched, shownAddress } from "../../host/sources/index.ts";
import type { Call } from "./code/configuration.ts";
import { moduleRecords } from "./module-records.ts";
import { installedAt } from "./remote-modules.ts";

const TIMEOUT_MS = 10 * 60_000;

interface Tool {
  readonly program: string;
  readonly env: Env;
  readonly cacheDir: string;
}

/** Has the tool itself fetch a module from git or a registry. Undefined where it can't either. */
export async function downloadWithTool(call: Call, { program, env, cacheDir }: Tool): Promise<Fetched | undefined> {
  const { source, version: constraint } = call;
  const cache = new Cache(cacheDir);
  const name = JSON.stringify([program, shownAddress(source), constraint]);
  const known = cache.recall(name);
  if (known) return known;

  await mkdir(cacheDir, { recursive: true, mode: 0o700 });
  const scratch = await mkdtemp(join(cacheDir, "get-"));
  try {
    await writeFile(join(scratch, "main.tf.json"), JSON.stringify({ module: { it: { source, version: constraint } } }));
    const quiet = { ...env, TF_DATA_DIR: undefined, GIT_DIR: undefined, GIT_TERMINAL_PROMPT: "0" };
    const options = { env: quiet, extendEnv: false, reject: false, stdin: "ignore", timeout: TIMEOUT_MS } as const;
    // It may complain of the arguments that this call lacks, once it has fetched the module.
    await execa(program, ["get"], { ...options, cwd: scratch });
    const record = moduleRecords(scratch).find(({ Key }) => Key === "it");
    if (record === undefined) return undefined;

    const top = join(scratch, installedAt({ ...call, key: "it" }));
    const isCheckout = statOf(join(top, ".git")) !== undefined;
    const commit = isCheckout
      ? (await execa("git", ["rev-parse", "HEAD"], { ...options, cwd: top })).stdout
      : undefined;
    const content = record.Version ?? commit;
    if (!content) return undefined;
    // Git keeps the address there, with any token in it.
    await rm(join(top, ".git"), { recursive: true, force: true });
    const tree = await cache.add(async (draft) => {
      await rename(top, draft);
      return `${name} ${content} ${commit}`;
    });
    const fetched = { tree, dir: join(tree, relative(top, join(scratch, record.Dir))), version: record.Version };
    const asked = constraint?.replace(/^\s*=?\s*v?/, "") ?? /[?&]ref=([\da-f]{7,})(&|$)/.exec(source)?.[1];
    const pinned = asked !== undefined && (record.Version ? content === asked : content.startsWith(asked));
    if (pinned) await cache.name(name, fetched);
    return pinned ? fetched : { ...fetched, revision: content };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
