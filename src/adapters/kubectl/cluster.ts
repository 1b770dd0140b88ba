import { error, type Failure, failure } from "../../core/diagnostics.ts";
import { parseJson, stringifyJson } from "../../core/json.ts";
import { reveal, type Value, type ValueMap } from "../../core/values.ts";
import type { Job } from "../adapter.ts";
import type { Arguments } from "./arguments.ts";
import { Kinds } from "./kinds.ts";
import { CONTEXT, type Connection, NoCluster } from "./kubeconfig.ts";
import { addressOf, listAt, mapAt, type Ref, refOf, stubOf, textAt, uidOf } from "./objects.ts";
import { type Answer, runKubectl } from "./program.ts";

const UNREACHABLE =
  /^(The connection to the server .* was refused|Unable to connect to the server: (dial tcp|context deadline|net\/http: request canceled|EOF))/m;
const AS_JSON = ["-o", "json", "--show-managed-fields"];

/** Objects from the cluster, by address. */
export type Objects = ReadonlyMap<string, ValueMap>;

export type Outcome =
  | { readonly ok: true; readonly objects: Objects; readonly warnings: readonly string[] }
  | { readonly ok: false; readonly message: string };

/** One cluster, through kubectl. Each call is one process, however many objects it is about. */
export class Cluster {
  #kinds?: Kinds;
  readonly #checkedGroups = new Set<string>();

  constructor(
    private readonly job: Pick<Job, "runner" | "workDir">,
    readonly connection: Connection,
    private readonly args: Arguments,
  ) {}

  /** The uid of `kube-system`, which lasts as long as the cluster. Undefined for a user who may not read it. */
  async uid(): Promise<string | undefined> {
    const answer = await this.#run(["get", "--raw", "/api/v1/namespaces/kube-system", "--request-timeout=30s"]);
    if (answer.ok) return uidOf(parseJson(answer.stdout));
    if (/\((Forbidden|NotFound)\)/.test(answer.message)) return undefined;
    throw failed("get", answer.message);
  }

  async kinds({ fresh = false } = {}): Promise<Kinds> {
    if (this.#kinds && !fresh) return this.#kinds;
    const { ok, stdout, message } = await this.#run(["api-resources", "-o", "wide", "--no-headers"]);
    // One broken extension, often the metrics server, can fail the command but leaves the rest of the list good.
    if (!ok && !message.includes("unable to retrieve the complete list")) throw failed("api-resources", message);
    this.#kinds = new Kinds(stdout);
    return this.#kinds;
  }

  /** The kinds of an API that is down aren't listed, and its objects would pass for gone. */
  async refuseDownApis(refs: readonly Ref[]): Promise<void> {
    const kinds = await this.kinds();
    const doubtful = new Set(refs.filter((ref) => !kinds.find(ref)).map(({ group }) => group));
    for (const group of this.#checkedGroups) doubtful.delete(group);
    if (doubtful.size === 0) return;
    const listed = await this.#run(["get", "--raw", "/apis"]);
    if (!listed.ok) throw failed("get", listed.message);
    const groups = listAt(parseJson(listed.stdout), "groups").filter((group) => doubtful.has(textAt(group, "name")));
    for (const version of groups.flatMap((group) => listAt(group, "versions"))) {
      const api = textAt(version, "groupVersion");
      const { ok, message } = await this.#run(["get", "--raw", `/apis/${api}`]);
      if (ok || message.includes("(NotFound)")) continue;
      throw failure("api-down", `the cluster's API ${api} does not answer\n${message}`, {
        hint: "`kubectl get apiservices` says why",
      });
    }
    for (const group of doubtful) this.#checkedGroups.add(group);
  }

  /** Those that exist, each in the version asked for if the server has it. */
  async get(wanted: readonly (Ref & { readonly apiVersion?: string })[]): Promise<Objects> {
    await this.refuseDownApis(wanted);
    const kinds = await this.kinds();
    const stubs = wanted.flatMap((ref) => {
      const served = kinds.find(ref);
      return served ? [stubOf(ref, ref.apiVersion ?? served.apiVersion)] : [];
    });
    if (stubs.length === 0) return new Map();
    const answer = await this.#run(["get", "-f", "-", "--ignore-not-found", ...AS_JSON], stubs);
    if (answer.ok) return byAddress(answer.stdout);

    const unserved = ({ kind, apiVersion }: (typeof wanted)[number]): boolean =>
      answer.message.includes(`no matches for kind "${kind}" in version "${apiVersion}"`);
    if (!wanted.some(unserved)) throw failed("get", answer.message);
    return this.get(wanted.map((ref) => (unserved(ref) ? { ...ref, apiVersion: undefined } : ref)));
  }

  /** For explaining a failure, so what can't be listed counts as nothing. */
  async list(resource: string, namespace: string): Promise<readonly Value[]> {
    const answer = await this.#run(["get", resource, `--namespace=${namespace}`, "-o", "json"]);
    return answer.ok ? listAt(parseJson(answer.stdout), "items") : [];
  }

  dryRun(objects: readonly Value[], manager: string): Promise<Outcome> {
    return this.#apply(objects, manager, ["--dry-run=server"]);
  }

  async apply(objects: readonly Value[], manager: string): Promise<Objects> {
    const outcome = await this.#apply(objects, manager, []);
    if (!outcome.ok) throw failed("apply", outcome.message);
    return outcome.objects;
  }

  /** Only starts the deletions. */
  async delete(objects: readonly Value[]): Promise<void> {
    const stubs = objects.map((object) => stubOf(refOf(object), textAt(object, "apiVersion")));
    const flags = ["--ignore-not-found", "--wait=false", ...this.args.delete];
    const answer = await this.#run(["delete", "-f", "-", ...flags], stubs);
    if (!answer.ok) throw failed("delete", answer.message);
  }

  async #apply(objects: readonly Value[], manager: string, flags: readonly string[]): Promise<Outcome> {
    if (objects.length === 0) return { ok: true, objects: new Map(), warnings: [] };
    // A server-side apply refuses unknown fields anyway, and kubectl's own check would download the schemas.
    const how = ["--server-side", "--force-conflicts", "--validate=false", `--field-manager=${manager}`];
    const args = ["apply", "-f", "-", ...how, ...AS_JSON, ...flags, ...this.args.apply];
    const { ok, stdout, message } = await this.#run(args, objects);
    return ok ? { ok, objects: byAddress(stdout), warnings: message.match(/^Warning: .*/gm) ?? [] } : { ok, message };
  }

  async #run(args: readonly string[], objects?: readonly Value[]): Promise<Answer> {
    const answer = await runKubectl(this.job.runner, [...args, `--context=${CONTEXT}`, ...this.args.always], {
      cwd: this.job.workDir,
      env: this.connection.env,
      input: objects?.map((object) => stringifyJson(reveal(object))).join("\n"),
    });
    if (answer.ok || !UNREACHABLE.test(answer.message)) return answer;
    const hint = "check that the cluster is up, and that this machine can reach it";
    throw new NoCluster([error("cluster-unreachable", `the cluster can't be reached\n${answer.message}`, { hint })]);
  }
}

function failed(command: string, message: string): Failure {
  return failure("kubectl-failed", `kubectl ${command} failed\n${message}`);
}

/** kubectl prints nothing for no object, and a list only for several. */
function byAddress(json: string): Objects {
  if (json.trim() === "") return new Map();
  const printed = parseJson(json);
  const objects = textAt(printed, "kind") === "List" ? listAt(printed, "items") : [printed];
  return new Map(objects.map((object) => [addressOf(refOf(object)), mapAt(object)]));
}
