import { writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { error, Failure, failure, suggest } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import { hasSecret } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, Job, Workplace } from "../adapter.ts";
import { callersFiles, keepAdditions } from "./callers-kubeconfig.ts";
import { textAt, valueAt } from "./objects.ts";
import { runKubectl } from "./program.ts";
import type { Settings } from "./settings.ts";
import { NoCluster } from "./transient.ts";

export const CONTEXT = "stackctl";

/** Helm lets these go over the kubeconfig. */
const HELM_OVERRIDES = /^HELM_(NAMESPACE|KUBE(CONTEXT|APISERVER|TOKEN|CAFILE|TLS_SERVER_NAME))$/;

export interface Connection {
  /** Makes the stack's cluster and namespace the current ones, for any program that reads a kubeconfig. */
  readonly env: Env;
  /** Empty where the kubeconfig leads to none. */
  readonly server: string;
  readonly namespace: string;
}

type Place = Workplace & Pick<Job, "settings" | "positionOf">;
type Host = Pick<DriverHost, "cacheDir" | "env">;

/** Refuses settings that lead to no cluster. */
export async function connect(place: Place, settings: Settings, host: Host): Promise<Connection> {
  const { kubeconfig, context } = settings;
  if (kubeconfig === undefined && context === undefined) {
    throw failure("no-cluster-named", "a kubectl stack must name its cluster", {
      at: place.positionOf(["kubectl"]),
      hint: "set kubectl.context or kubectl.kubeconfig: the current context is never used",
    });
  }
  if (hasSecret(place.settings.namespace ?? null)) {
    throw failure("secret-namespace", "a namespace is shown in every plan, so it can't be secret", {
      at: place.positionOf(["kubectl", "namespace"]),
      hint: "pass it through reveal()",
    });
  }
  const connection = await selectContext(place, settings, host);
  if (connection.server !== "") return connection;

  // With no server, kubectl would try localhost, or the cluster that it runs in.
  const at = place.positionOf(["kubectl", context === undefined ? "kubeconfig" : "context"]);
  const where = kubeconfig === undefined ? callersFiles(place.env).join(", ") : "kubectl.kubeconfig";
  const options = { cwd: place.workDir, env: connection.env };
  const names = await runKubectl(place.runner, ["config", "get-contexts", "-o", "name"], options);
  if (!names.ok) throw failure("bad-kubeconfig", `${where} can't be read\n${names.message}`, { at });
  const what = context === undefined ? "current context" : `context "${context}"`;
  const others = names.stdout.split("\n").filter((name) => name !== "" && name !== context);
  const hint = context === undefined ? "set kubectl.context" : suggest(context, others);
  const problem = error("unknown-context", `${where} has no ${what} with a server`, { at, hint });
  // A dependency may yet add the context to the caller's file, but can't change a text that is already known.
  throw kubeconfig === undefined ? new NoCluster([problem]) : new Failure([problem]);
}

/**
 * Puts a small kubeconfig of our own in front of the real one. Credentials stay where they are, so plugins, relative
 * paths and refreshed tokens work as ever, and the caller's current context plays no part. A context that doesn't
 * exist is still made the current one: a hook may be about to add it, and until then programs refuse to run.
 */
export async function selectContext(place: Place, settings: Settings, host: Host): Promise<Connection> {
  const { kubeconfig, context } = settings;
  if (place.privateDir.includes(delimiter)) {
    throw failure("bad-path", `KUBECONFIG can't name a file in ${place.privateDir}, since it has a "${delimiter}"`, {
      hint: "move the project to a folder without one",
    });
  }
  const [front, given] = [frontFile(place), join(place.privateDir, "kubeconfig")];
  const writeFront = (config: object): Promise<void> =>
    writeFile(front, JSON.stringify({ apiVersion: "v1", kind: "Config", ...config }), { mode: 0o600 });
  if (kubeconfig !== undefined) await writeFile(given, kubeconfig, { mode: 0o600 });
  const files = kubeconfig === undefined ? callersFiles(place.env) : [given];
  // What the stack's own `env_vars` set stays.
  const inherited = Object.keys(place.env).filter(
    (name) => HELM_OVERRIDES.test(name) && place.env[name] === host.env[name],
  );
  const env: Env = {
    ...place.env,
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    KUBECONFIG: [front, ...files].join(delimiter),
    KUBECACHEDIR: host.cacheDir,
    KUBERC: "off",
  };

  await writeFront({ "current-context": context ?? (kubeconfig === undefined ? CONTEXT : undefined) });
  const view = await runKubectl(place.runner, ["config", "view", "--minify", "-o", "json"], {
    cwd: place.workDir,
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

/** Programs add new entries to the first file of `KUBECONFIG`, which is ours, and is gone when the run ends. */
export function keepKubeconfigChanges(place: Workplace): void {
  keepAdditions(frontFile(place), CONTEXT, place.env);
}

function frontFile({ privateDir }: Workplace): string {
  return join(privateDir, "context.json");
}
