import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { parse, stringify } from "yaml";
import { TOOLS } from "../../lab/environment.ts";
import { kubeconfigText } from "../../lab/kubernetes/cluster.ts";
import { freePort } from "../../lab/server.ts";
import type { ApplicablePlan } from "../../src/adapters/contract/index.ts";
import { kubectl as adapter } from "../../src/adapters/kubectl/index.ts";
import { project } from "../support/cli.ts";
import { cluster } from "../support/cluster.ts";
import { adapterRig } from "../support/job.ts";
import { tempDir, writeFiles } from "../support/lab.ts";
import { definition, documents, object, service, workload } from "./kubernetes.ts";

const lab = await cluster();
const { api } = lab;

const kubectl = async (args: string, options: { cwd?: string; input?: string } = {}) =>
  (await execa("kubectl", ["--context=dev", ...args.split(" ")], { ...options, env: lab.env, extendEnv: false }))
    .stdout;
const actions = ({ changes = [] }: any) => changes.map(({ action, address }) => `${action} ${address}`);
const namespaceNamed = (name: string) => api("POST", "/api/v1/namespaces", { metadata: { name } });
const estate = (stacks: object) => ({
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/dev/env.yaml": "{}\n",
  "live/stacks.yaml": stringify({ stacks }),
});

/** A stack in a namespace of its own, with no engine. */
async function stack(namespace: string, env = lab.env) {
  await namespaceNamed(namespace);
  const rig = await adapterRig(adapter, {}, { env });
  const prepare = async (objects: object[], more: any = {}) => {
    writeFiles(rig.root, { "module/all.yaml": documents(...objects) });
    const session = await rig.session({
      id: `dev/${namespace}`,
      ...more,
      settings: { context: "dev", namespace, ...more.settings },
    });
    return { session, plan: (await session.plan("normal")) as ApplicablePlan };
  };
  return {
    ...rig,
    plan: async (objects: object[], more?: object) => (await prepare(objects, more)).plan,
    async apply(objects: object[], more?: object) {
      const { session, plan } = await prepare(objects, more);
      return { ...plan, applied: await session.apply(plan) };
    },
  };
}

describe.concurrent("kubectl", () => {
  test("a kustomization gives the objects that the bare tool gives, through create, change and destroy", async () => {
    const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
    const files = {
      ".gitignore": "*.env\ndist/\n",
      "base/kustomization.yaml": stringify({
        resources: ["web.yaml", "lists.json"],
        configMapGenerator: [{ name: "page", files: ["index.html=site/home.html"] }],
      }),
      "base/site/home.html": "<h1>${HOME} größe</h1>\n",
      "base/web.yaml": documents(
        workload("Deployment", "web", {}, { envFrom: [{ secretRef: { name: "login" } }], resources: null }),
        {
          ...definition("Route", { v1: ["host"] }),
          status: { acceptedNames: { kind: "", plural: "" }, storedVersions: [] },
        },
      ),
      "base/lists.json": JSON.stringify({
        apiVersion: "v1",
        kind: "List",
        items: [object("rbac.authorization.k8s.io/v1 Role", "reader", { rules }, { creationTimestamp: null })],
      }),
      "parts/debug/kustomization.yaml": stringify(
        {
          apiVersion: "kustomize.config.k8s.io/v1alpha1",
          kind: "Component",
          commonAnnotations: { debug: "on" },
        },
        { version: "1.1" },
      ),
      "shared/route.yaml": documents(object("example.com/v1 Route", "web", { spec: { host: "a" } })),
      "modules/app/login.env": "PASSWORD=first\n",
      "modules/app/dist/notes.txt": "built\n",
      "modules/app/strategy.yaml": documents(object("apps/v1 Deployment", "web", { spec: { replicas: 2 } })),
      "modules/app/kustomization.yaml": stringify({
        resources: ["../../linked"],
        components: ["../../parts/debug"],
        patches: [{ path: "strategy.yaml" }],
        images: [{ name: "web", newTag: "1.10" }],
        labels: [{ pairs: { suite: "parity" } }],
        secretGenerator: [{ name: "login", envs: ["login.env"] }],
      }),
    };
    const shop = project(
      {
        ...files,
        ...estate({ app: { tool: "kubectl", source: "modules/app", kubectl: { context: "dev", namespace: "ours" } } }),
      },
      lab.env,
    );
    symlinkSync("base", join(shop.root, "linked"));
    shop.commit();
    await Promise.all(["ours", "bare"].map(namespaceNamed));

    const objectsIn = async (namespace: string) => {
      const kinds = [
        "api/v1 configmaps",
        "api/v1 secrets",
        "apis/apps/v1 deployments",
        "apis/rbac.authorization.k8s.io/v1 roles",
        "apis/example.com/v1 routes",
      ];
      const lists = await Promise.all(
        kinds.map((kind) => api("GET", `/${kind.replace(" ", `/namespaces/${namespace}/`)}`)),
      );
      return lists
        .flatMap((list) => list?.items ?? [])
        .map(({ metadata: { name, labels, annotations }, status: _, ...rest }) => {
          const {
            "stackctl/managed": _ours,
            "kubectl.kubernetes.io/last-applied-configuration": _bare,
            ...kept
          } = annotations ?? {};
          return { name, labels, annotations: kept, ...rest };
        });
    };
    const prunable = ["core/v1/Secret", "core/v1/ConfigMap"].map((kind) => `--prune-allowlist=${kind}`).join(" ");
    const applyBoth = async (count: number) => {
      await shop.ok("apply dev --yes");
      await kubectl(`apply -k modules/app -n bare --prune -l suite=parity ${prunable}`, { cwd: shop.root });
      const ours = await objectsIn("ours");
      expect(ours).toEqual(await objectsIn("bare"));
      expect(ours).toHaveLength(count);
    };
    const status = async () => (await shop.json("status dev")).stack("dev/app").status;

    await applyBoth(4);
    shop.write({ "modules/app/dist/notes.txt": "built again\n" });
    expect(await status()).toBe("applied");
    shop.write({ "modules/app/login.env": "PASSWORD=second\n" });
    expect(await status()).toBe("pending");

    shop.edit("modules/app/strategy.yaml", "replicas: 2", "strategy: {type: Recreate}");
    shop.edit("base/kustomization.yaml", "- lists.json", "- lists.json\n  - route.yaml");
    shop.write({ "base/route.yaml": files["shared/route.yaml"] });
    await applyBoth(5);
    expect((await shop.ok("plan dev")).statuses).toEqual({ "dev/app": "unchanged" });

    await shop.ok("destroy dev --yes");
    await kubectl("delete -k modules/app -n bare --ignore-not-found", { cwd: shop.root }).catch((thrown) => {
      // The two share one CRD, which has gone by now.
      expect(thrown.stderr).toMatch(/no matches for kind "Route"|could not find the requested resource/);
    });
    expect([await objectsIn("ours"), await objectsIn("bare")]).toEqual([[], []]);
  });

  test("plain manifests may have generateName, typed lists, a repeated Namespace and an aggregated role", async () => {
    const app = await stack("plain");
    const job = (image: string) => ({
      apiVersion: "batch/v1",
      kind: "Job",
      metadata: { generateName: "migrate-" },
      spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "main", image }] } } },
    });
    const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: "of-it" } }] };
    const rest = [
      object("v1 Namespace", "plain"),
      object("v1 Namespace", "plain"),
      { apiVersion: "v1", kind: "ConfigMapList", items: [{ metadata: { name: "listed" }, data: { a: "b" } }] },
      object("rbac.authorization.k8s.io/v1 ClusterRole", "aggregated", { aggregationRule, rules: [] }),
    ];
    const jobs = async () => (await api("GET", "/apis/batch/v1/namespaces/plain/jobs")).items;
    await app.apply([...rest, job("a"), job("a")]);
    expect((await jobs()).map(({ metadata }) => metadata.name)).toEqual(
      Array(2).fill(expect.stringMatching(/^migrate-\w+$/)),
    );
    expect((await api("GET", "/api/v1/namespaces/plain/configmaps/listed")).data).toEqual({ a: "b" });

    const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
    await api("PATCH", "/apis/rbac.authorization.k8s.io/v1/clusterroles/aggregated", { rules });
    const changed = await app.apply([...rest, job("a"), job("b")]);
    expect(changed.changes.map(({ action }) => action)).toEqual(["create", "delete"]);
    expect((await jobs()).map(({ spec }) => spec.template.spec.containers[0].image).sort()).toEqual(["a", "b"]);
  });

  test("fields that the stack never set give way to those that rule them out", async () => {
    const app = await stack("unions");
    const settings = { wait: false };
    const before = { env: [{ name: "A", value: "a" }], livenessProbe: { httpGet: { port: 80 } } };
    const valueFrom = { fieldRef: { apiVersion: "v1", fieldPath: "metadata.name" } };
    const after = { env: [{ name: "A", valueFrom }], livenessProbe: { tcpSocket: { port: 80 } } };
    await kubectl("create -n unions -f -", { input: documents(workload("Deployment", "adopted", {}, before)) });
    await app.apply([workload("Deployment", "web"), workload("StatefulSet", "db")], { settings });
    const get = (path: string) => api("GET", `/apis/apps/v1/namespaces/unions/${path}`);
    const { uid } = (await get("deployments/web")).metadata;

    const others = [
      workload("StatefulSet", "db", { updateStrategy: { type: "OnDelete" } }),
      workload("Deployment", "adopted", {}, after),
    ];
    const { notes } = await app.apply([workload("Deployment", "web", { strategy: { type: "Recreate" } }), ...others], {
      settings,
    });
    expect(notes).toContain(
      "Deployment.apps/unions/web also loses spec.strategy.rollingUpdate, which the manifest rules out",
    );
    const web = await get("deployments/web");
    expect([web.metadata.uid, web.spec.strategy]).toEqual([uid, { type: "Recreate" }]);
    expect((await get("statefulsets/db")).spec.updateStrategy).toEqual({ type: "OnDelete" });
    const [{ env, livenessProbe }] = (await get("deployments/adopted")).spec.template.spec.containers;
    expect([env, livenessProbe.httpGet]).toEqual([after.env, undefined]);

    expect(actions(await app.apply([workload("Deployment", "web"), ...others], { settings }))).toEqual([
      "update Deployment.apps/unions/web",
    ]);
    expect((await get("deployments/web")).spec.strategy.type).toBe("RollingUpdate");
    const contradiction = workload("Deployment", "web", {
      strategy: { type: "Recreate", rollingUpdate: { maxSurge: 1 } },
    });
    await expect(app.plan([contradiction])).rejects.toThrow("may not be specified");
  });

  test("a custom resource moves to a new version with a new field, with its CRD or after it", async () => {
    const app = await stack("versions");
    const thing = (name: string, version: string, spec: object) =>
      object(`example.com/${version} Thing`, name, { spec });
    const [first, second] = [definition("Thing", { v1: ["a"] }), definition("Thing", { v1: ["a"], v2: ["a", "b"] })];
    await app.apply([first, thing("early", "v1", { a: "a" }), thing("late", "v1", { a: "a" })]);
    const path = (name: string, version = "v2") => `/apis/example.com/${version}/namespaces/versions/things/${name}`;
    await api("PATCH", path("late", "v1"), { metadata: { labels: { by: "controller" } } });

    const early = thing("early", "v2", { a: "a", b: "b" });
    await app.apply([second, early, thing("late", "v1", { a: "a" })]);
    const moved = [second, early, thing("late", "v2", { b: "b" })];
    expect(actions(await app.apply(moved))).toEqual(["update Thing.example.com/versions/late"]);
    expect((await api("GET", path("early"))).spec).toEqual({ a: "a", b: "b" });
    const late = await api("GET", path("late"));
    expect([late.spec, late.metadata.labels]).toEqual([{ b: "b" }, { by: "controller" }]);
    expect(actions(await app.plan(moved))).toEqual([]);
    await expect(app.plan([second, thing("late", "v2", { c: "c" })])).rejects.toThrow(".spec.c: field not declared");
  });

  test("a dry run that is refused for want of another change does not block the apply", async () => {
    const app = await stack("blocked");
    const settings = { wait: false };
    const level = (enforce: string) =>
      object("v1 Namespace", "blocked", {}, { labels: { "pod-security.kubernetes.io/enforce": enforce } });
    const limit = (storage: string) =>
      object("v1 LimitRange", "disks", { spec: { limits: [{ type: "PersistentVolumeClaim", max: { storage } }] } });
    const claim = object("v1 PersistentVolumeClaim", "data", {
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "5Gi" } } },
    });
    const pod = object("v1 Pod", "root", { spec: { containers: [{ name: "main", image: "web" }] } });
    const policy = (expression: string) => [
      object("admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy", "names", {
        spec: {
          matchConstraints: {
            resourceRules: [
              { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] },
            ],
          },
          validations: [{ expression }],
        },
      }),
      object("admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding", "names", {
        spec: { policyName: "names", validationActions: ["Deny"] },
      }),
    ];
    const banned = object("v1 ConfigMap", "banned");
    const strict = [
      level("restricted"),
      limit("1Gi"),
      service("old", 30101),
      ...policy("object.metadata.name != 'banned'"),
    ];
    await app.apply(strict, { settings });
    await vi.waitFor(
      () => expect(api("POST", "/api/v1/namespaces/blocked/configmaps?dryRun=All", banned)).rejects.toThrow("denied"),
      { timeout: 60_000, interval: 300 },
    );
    const unrelated = object("v1 Secret", "unrelated");
    await expect(app.plan([...strict, unrelated, claim])).rejects.toThrow(
      "the cluster refuses PersistentVolumeClaim/blocked/data",
    );

    const { notes } = await app.apply(
      [level("baseline"), limit("9Gi"), service("new", 30101), ...policy("true"), claim, pod, banned],
      { settings },
    );
    expect(notes.flatMap((note) => /^the server can't check (.*?)\. For now/.exec(note)?.[1] ?? []).sort()).toEqual([
      "ConfigMap/blocked/banned before the change to Namespace/blocked or the change to ValidatingAdmissionPolicy.admissionregistration.k8s.io/names",
      "PersistentVolumeClaim/blocked/data before the change to LimitRange/blocked/disks",
      "Pod/blocked/root before the change to Namespace/blocked",
      "Service/blocked/new before the deletion of Service/blocked/old",
    ]);
    for (const path of ["configmaps/banned", "persistentvolumeclaims/data", "pods/root", "services/new"]) {
      expect(await api("GET", `/api/v1/namespaces/blocked/${path}`)).toBeDefined();
    }
  });

  test("a new custom resource gets a bounded time for the status that its CRD declares", async () => {
    const app = await stack("status");
    const conditions = { type: "array", items: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const crd = definition("Cache", { v1: [] }, { type: "object", properties: { conditions } });
    const cache = (name: string) => object("example.com/v1 Cache", name, { spec: {} });
    const applying = app.apply([crd, cache("slow")]).catch((thrown) => thrown);
    await vi.waitUntil(() => app.lines.some((line) => line.includes("no controller has written")), 120_000);
    const status = { conditions: [{ type: "Stalled", status: "True", reason: "NoRoom" }] };
    await api("PATCH", "/apis/example.com/v1/namespaces/status/caches/slow/status", { status });
    expect((await applying).message).toContain("Stalled=True: NoRoom");

    await api("DELETE", "/apis/example.com/v1/namespaces/status/caches/slow");
    const { applied } = await app.apply([crd, cache("silent")], { settings: { wait: { timeout: "1ms" } } });
    expect(applied.notes).toEqual([expect.stringContaining("Cache.example.com/status/silent may not be ready")]);
  });

  test("errors that pass by themselves end neither an apply nor a wait", async () => {
    const bin = tempDir();
    const failOnce = (pattern: string, name: string, message: string) =>
      `case "$*" in ${pattern}) mkdir ${bin}/${name} 2>/dev/null && echo '${message}' >&2 && exit 1;; esac`;
    const script = [
      "#!/bin/sh",
      failOnce("*kube-system*", "first", "Unable to connect to the server: net/http: TLS handshake timeout"),
      `case "$*" in *dry-run*) ;; *) ${failOnce("apply*", "applied", "Error from server: etcdserver: leader changed")};; esac`,
      `[ -d ${bin}/applied ] && ${failOnce("get*", "waited", "Unable to connect to the server: http2: client connection lost")}`,
      `exec ${TOOLS}/bin/kubectl "$@"`,
    ];
    writeFiles(bin, { kubectl: script.join("\n") });
    const app = await stack("flaky", { ...lab.env, PATH: `${bin}:${lab.env.PATH}` });
    expect((await app.apply([workload("Deployment", "web")])).applied.complete).toBe(true);
    expect(app.lines.filter((line) => line.startsWith("trying again"))).toHaveLength(3);
  });

  test("hooks reach the stack's cluster and namespace, and a context that one of them adds is kept", async () => {
    await namespaceNamed("hooked");
    const current = join(tempDir(), "config");
    const elsewhere = { ...lab.access, server: `https://127.0.0.1:${await freePort()}` };
    writeFileSync(current, kubeconfigText(elsewhere, ["other"], "other"));
    const login = `#!/bin/sh -e
kubectl get namespaces 2>"$NOTES/early" || true
kubectl config set-cluster made --server=${lab.access.server} --insecure-skip-tls-verify
kubectl config set-credentials made --token="$LOGIN"
kubectl config set-context made --cluster=made --user=made
kubectl config use-context made
`;
    const hooks = {
      before_plan: [["scripts/login.sh"]],
      after_apply: [
        ["sh", "-c", 'kubectl create configmap hook --from-literal=helm="$HELM_NAMESPACE,$HELM_KUBECONTEXT"'],
      ],
    };
    const notes = tempDir();
    const shop = project(
      {
        ...estate({
          app: { tool: "kubectl", source: "modules/app", hooks, kubectl: { context: "made", namespace: "hooked" } },
        }),
        "modules/app/all.yaml": documents(object("v1 ConfigMap", "own")),
        "scripts/login.sh": login,
      },
      {
        ...lab.env,
        KUBECONFIG: current,
        HELM_KUBECONTEXT: "other",
        HELM_NAMESPACE: "other",
        LOGIN: lab.access.token,
        NOTES: notes,
      },
    );
    await shop.ok("apply dev --yes");
    expect(readFileSync(join(notes, "early"), "utf8")).toMatch(/context.*made/);
    expect((await api("GET", "/api/v1/namespaces/hooked/configmaps/hook")).data).toEqual({ helm: "hooked," });
    const kept = parse(readFileSync(current, "utf8"));
    expect([kept["current-context"], kept.contexts.map(({ name }) => name)]).toEqual(["other", ["other", "made"]]);
    expect((await shop.ok("drift dev")).statuses).toEqual({ "dev/app": "unchanged" });
  });
});
