import { writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { error, Failure, failure, suggest } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import { hasSecret } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";
import type { Job } from "../adapter.ts";
import { textAt, valueAt } from "./objects.ts";
import { runKubectl } from "./program.ts";
import type { Settings } from "./settings.ts";

export const CONTEXT = "stackctl";

/** The cluster isn't there, as opposed to refusing us. A dependency may be about to make it. */
export class NoCluster extends Failure {}

export interface Connection {
  /** Makes the stack's cluster and namespace the current ones, for any program that reads a kubeconfig. */
  readonly env: Env;
  readonly server: string;
  readonly namespace: string;
}

/**
 * Puts a small kubeconfig of our own in front of the real one. Credentials stay where they are, so plugins, relative
 * paths and refreshed tokens work as ever, and the caller's current context plays no part.
 */
export async function connect(job: Job, settings: Settings, cacheDir: string): Promise<Connection> {
  const { kubeconfig, context } = settings;
  if (kubeconfig === undefined && context === undefined) {
    throw failure("no-cluster-named", "a kubectl stack must name its cluster", {
      at: job.positionOf(["kubectl"]),
      hint: "set kubectl.context or kubectl.kubeconfig: the current context is never used",
    });
  }
  if (hasSecret(job.settings.namespace ?? null)) {
    throw failure("secret-namespace", "a namespace is shown in every plan, so it can't be secret", {
      at: job.positionOf(["kubectl", "namespace"]),
      hint: "pass it through reveal()",
    });
  }
  if (job.privateDir.includes(delimiter)) {
    throw failure("bad-path", `KUBECONFIG can't name a file in ${job.privateDir}, since it has a "${delimiter}"`, {
      hint: "move the project to a folder without one",
    });
  }

  const [front, given] = [join(job.privateDir, "context.json"), join(job.privateDir, "kubeconfig")];
  const writeFront = (config: object): Promise<void> =>
    writeFile(front, JSON.stringify({ apiVersion: "v1", kind: "Config", ...config }), { mode: 0o600 });
  if (kubeconfig !== undefined) await writeFile(given, kubeconfig, { mode: 0o600 });
  const files = kubeconfig === undefined ? callersFiles(job.env) : [given];
  const env = { ...job.env, KUBECONFIG: [front, ...files].join(delimiter), KUBECACHEDIR: cacheDir };

  await writeFront({ "current-context": context });
  const view = await runKubectl(job.runner, ["config", "view", "--minify", "-o", "json"], { cwd: job.workDir, env });
  const config = view.ok ? parseJson(view.stdout) : null;
  const server = textAt(config, "clusters", 0, "cluster", "server");
  // With no server, kubectl would try localhost, or the cluster that it runs in.
  if (server === "") {
    const at = job.positionOf(["kubectl", context === undefined ? "kubeconfig" : "context"]);
    const where = kubeconfig === undefined ? files.join(", ") : "kubectl.kubeconfig";
    const names = await runKubectl(job.runner, ["config", "get-contexts", "-o", "name"], { cwd: job.workDir, env });
    if (!names.ok) throw failure("bad-kubeconfig", `${where} can't be read\n${names.message}`, { at });
    const what = context === undefined ? "current context" : `context "${context}"`;
    const others = names.stdout.split("\n").filter((name) => name !== "" && name !== context);
    const hint = context === undefined ? "set kubectl.context" : suggest(context, others);
    const problem = error("unknown-context", `${where} has no ${what} with a server`, { at, hint });
    // A dependency may yet add the context to the caller's file, but can't change a text that is already known.
    throw kubeconfig === undefined ? new NoCluster([problem]) : new Failure([problem]);
  }

  const chosen = valueAt(config, "contexts", 0, "context");
  // The namespace of a caller's context differs from one machine to the next, so it doesn't count.
  const namespace = settings.namespace ?? ((kubeconfig && textAt(chosen, "namespace")) || "default");
  const ours = { cluster: textAt(chosen, "cluster"), user: textAt(chosen, "user"), namespace };
  await writeFront({ "current-context": CONTEXT, contexts: [{ name: CONTEXT, context: ours }] });
  return { env, server, namespace };
}

function callersFiles(env: Env): string[] {
  const listed = (env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  return listed.length > 0 ? listed.map((file) => resolve(file)) : [join(env.HOME ?? homedir(), ".kube", "config")];
}
