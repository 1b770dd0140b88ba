import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { parse, stringify } from "yaml";
import * as z from "zod";
import { error, Failure, failure, suggest } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import { hasSecret } from "../../core/values.ts";
import { readIfThere } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, ResolvedStack, Workplace } from "../contract/index.ts";
import { textAt, valueAt } from "../value-at.ts";
import { NoCluster, runKubectl } from "./program.ts";
import { type Settings, settingsOf, type Tool } from "./spec.ts";

export const CONTEXT = "stackctl";

/** In Helm, these variables override the kubeconfig. */
const HELM_OVERRIDES = /^HELM_(NAMESPACE|KUBE(CONTEXT|APISERVER|TOKEN|CAFILE|TLS_SERVER_NAME))$/;

export interface Connection {
  /** Makes the stack's cluster and namespace the current ones, for any program that reads a kubeconfig. */
  readonly env: Env;
  /** Empty where the kubeconfig leads to none. */
  readonly server: string;
  readonly namespace: string;
}

/** Refuses settings that lead to no cluster. */
export async function connect(
  stack: Pick<ResolvedStack, "settings" | "positionOf">,
  work: Workplace,
  host: DriverHost,
  tool: Tool = "kubectl",
): Promise<Connection> {
  const settings = settingsOf(stack);
  const { kubeconfig, context } = settings;
  if (kubeconfig === undefined && context === undefined) {
    throw failure("no-cluster-named", `a ${tool} stack must name its cluster`, {
      at: stack.positionOf([tool]),
      hint: `set ${tool}.context or ${tool}.kubeconfig: the current context is never used`,
    });
  }
  if (hasSecret(stack.settings.namespace ?? null)) {
    throw failure("secret-namespace", "a namespace is shown in every plan, so it can't be secret", {
      at: stack.positionOf([tool, "namespace"]),
      hint: "pass it through reveal()",
    });
  }
  const connection = await selectContext(work, settings, host);
  if (connection.server !== "") return connection;

  // With no server, kubectl would try localhost, or the cluster that it runs in.
  const at = stack.positionOf([tool, context === undefined ? "kubeconfig" : "context"]);
  const where = kubeconfig === undefined ? callersFiles(work.env).join(", ") : `${tool}.kubeconfig`;
  const options = { cwd: work.workDir, env: connection.env };
  const names = await runKubectl(work.runner, ["config", "get-contexts", "-o", "name"], options);
  if (!names.ok) throw failure("bad-kubeconfig", `${where} can't be read\n${names.message}`, { at });
  const what = context === undefined ? "current context" : `context "${context}"`;
  const others = names.stdout.split("\n").filter((name) => name !== "" && name !== context);
  const hint = context === undefined ? `set ${tool}.context` : suggest(context, others);
  const problem = error("unknown-context", `${where} has no ${what} with a server`, { at, hint });
  // A dependency may yet add the context to the caller's file, but can't change a text that is already known.
  throw kubeconfig === undefined ? new NoCluster([problem]) : new Failure([problem]);
}

/**
 * Selects the context with a small kubeconfig of our own, listed before the real one. The credentials stay in the real
 * file, so plugins, relative paths and token refresh still work. A missing context is selected too, because a hook may
 * be about to add it. Until then, programs refuse to run.
 */
export async function selectContext(work: Workplace, settings: Settings, host: DriverHost): Promise<Connection> {
  const { kubeconfig, context } = settings;
  if (work.privateDir.includes(delimiter)) {
    throw failure("bad-path", `KUBECONFIG can't name a file in ${work.privateDir}, since it has a "${delimiter}"`, {
      hint: "move the project to a folder without one",
    });
  }
  const [front, given] = [frontFile(work), join(work.privateDir, "kubeconfig")];
  const writeFront = (config: object): Promise<void> =>
    writeFile(front, JSON.stringify({ apiVersion: "v1", kind: "Config", ...config }), { mode: 0o600 });
  if (kubeconfig !== undefined) await writeFile(given, kubeconfig, { mode: 0o600 });
  const files = kubeconfig === undefined ? callersFiles(work.env) : [given];
  // Only the caller's variables are dropped. Those that the stack's `env_vars` set stay.
  const inherited = Object.keys(work.env).filter(
    (name) => HELM_OVERRIDES.test(name) && work.env[name] === host.env[name],
  );
  const env: Env = {
    ...work.env,
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    KUBECONFIG: [front, ...files].join(delimiter),
    KUBECACHEDIR: host.cacheDir,
    KUBERC: "off",
  };

  await writeFront({ "current-context": context ?? (kubeconfig === undefined ? CONTEXT : undefined) });
  const view = await runKubectl(work.runner, ["config", "view", "--minify", "-o", "json"], {
    cwd: work.workDir,
    env,
  });
  const config = view.ok ? parseJson(view.stdout) : null;
  const server = textAt(config, "clusters", 0, "cluster", "server");
  const chosen = valueAt(config, "contexts", 0, "context");
  // The namespace of a caller's context differs from one machine to the next, so it doesn't count.
  const namespace = settings.namespace ?? ((kubeconfig && textAt(chosen, "namespace")) || "default");
  const ours = { cluster: textAt(chosen, "cluster"), user: textAt(chosen, "user"), namespace };
  await writeFront(
    server === ""
      ? { "current-context": context ?? CONTEXT }
      : { "current-context": CONTEXT, contexts: [{ name: CONTEXT, context: ours }] },
  );
  return { env: { ...env, HELM_NAMESPACE: env.HELM_NAMESPACE ?? namespace }, server, namespace };
}

function frontFile({ privateDir }: Workplace): string {
  return join(privateDir, "context.json");
}

const SECTIONS = ["clusters", "users", "contexts"] as const;

const entries = z.array(z.looseObject({ name: z.string() })).nullish();
const kubeconfigSchema = z.looseObject({ clusters: entries, users: entries, contexts: entries });

function callersFiles(env: Env): string[] {
  const listed = (env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  return listed.length > 0 ? listed.map((file) => resolve(file)) : [join(env.HOME ?? homedir(), ".kube", "config")];
}

/**
 * Programs add entries to the first file in `KUBECONFIG`, which is ours and temporary. This copies them to the caller's
 * kubeconfig. It is synchronous so that two stacks can't overwrite each other's entries.
 */
export function keepKubeconfigChanges(work: Workplace): void {
  const added = read(frontFile(work));
  added.contexts = added.contexts?.filter(({ name }) => name !== CONTEXT);
  if (SECTIONS.every((section) => !added[section]?.length)) return;

  const files = callersFiles(work.env);
  const existing = files.find(existsSync);
  const file = existing === undefined ? (files.at(-1) as string) : realpathSync(existing);
  const config = read(file);
  for (const section of SECTIONS) {
    const all = [...(config[section] ?? []), ...(added[section] ?? [])];
    config[section] = [...new Map(all.map((entry) => [entry.name, entry])).values()];
  }
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const text = stringify({ apiVersion: "v1", kind: "Config", ...config }, { version: "1.1" });
    writeFileAtomic.sync(file, text, { mode: 0o600 });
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
