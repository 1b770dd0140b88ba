import { existsSync, mkdirSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { parse, stringify } from "yaml";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { readIfThere } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";

const SECTIONS = ["clusters", "users", "contexts"] as const;

const entries = z.array(z.looseObject({ name: z.string() })).nullish();
const kubeconfigSchema = z.looseObject({ clusters: entries, users: entries, contexts: entries });

export function callersFiles(env: Env): string[] {
  const listed = (env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  return listed.length > 0 ? listed.map((file) => resolve(file)) : [join(env.HOME ?? homedir(), ".kube", "config")];
}

/**
 * Copies the clusters, users and contexts of a file, all but one context, to where kubectl would have put them. The
 * caller's current context stays as it is. This is synchronous so that two stacks can't lose each other's entries.
 */
export function keepAdditions(from: string, exceptContext: string, env: Env): void {
  const added = read(from);
  added.contexts = added.contexts?.filter(({ name }) => name !== exceptContext);
  if (SECTIONS.every((section) => !added[section]?.length)) return;

  const files = callersFiles(env);
  const existing = files.find(existsSync);
  const file = existing === undefined ? (files.at(-1) as string) : realpathSync(existing);
  const config = read(file);
  for (const section of SECTIONS) {
    const all = [...(config[section] ?? []), ...(added[section] ?? [])];
    config[section] = [...new Map(all.map((entry) => [entry.name, entry])).values()];
  }
  const temporary = `${file}.${process.pid}.tmp`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(temporary, stringify({ apiVersion: "v1", kind: "Config", ...config }, { version: "1.1" }), {
      mode: 0o600,
    });
    renameSync(temporary, file);
  } catch (thrown) {
    throw failure("bad-kubeconfig", `a command added to the kubeconfig, but ${file} can't be written`, {
      hint: `set KUBECONFIG to a file that you may write (${(thrown as NodeJS.ErrnoException).code})`,
    });
  }
}

function read(file: string): z.infer<typeof kubeconfigSchema> {
  try {
    return kubeconfigSchema.parse(parse(readIfThere(file)?.toString() ?? "", { logLevel: "error" }) ?? {});
  } catch {
    // The parser's own message would quote credentials.
    throw failure("bad-kubeconfig", `${file} is not a kubeconfig`, { hint: "`kubectl config view` says why" });
  }
}
