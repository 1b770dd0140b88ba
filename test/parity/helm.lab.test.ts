import { readdirSync, readFileSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { HELM_3 } from "../../lab/environment.ts";
import type { ApplicablePlan } from "../../src/adapters/contract/index.ts";
import { helm as adapter } from "../../src/adapters/helm/index.ts";
import { toPlain } from "../../src/core/json.ts";
import { markSecret, redact, Unknown } from "../../src/core/values.ts";
import { chart, configMap, hook } from "../adapters/helm/charts.ts";
import { filesHolding, project, resourceChanges } from "../support/cli.ts";
import { cluster } from "../support/cluster.ts";
import { adapterRig, spanText } from "../support/job.ts";
import { writeFiles } from "../support/lab.ts";
import { definition, documents } from "./kubernetes.ts";

const lab = await cluster();
const { api } = lab;
const ENVS = { 3: { ...lab.env, PATH: HELM_3 + delimiter + lab.env.PATH }, 4: lab.env };

const bare = (args: string, cwd: string, env = lab.env) =>
  execa("helm", ["--kube-context=dev", ...args.split(" ")], { cwd, env, extendEnv: false });
const actions = (plan: any) => resourceChanges(plan);
const codeOf = (thrown: any) => thrown.diagnostics?.[0].code ?? thrown;
const core = (namespace: string, path: string) => `/api/v1/namespaces/${namespace}/${path}`;
const revisions = async (namespace: string) =>
  (await api("GET", core(namespace, "secrets?labelSelector=owner%3Dhelm"))).items.map(
    ({ metadata }) => metadata.labels.status,
  );

/** The release `app` in a namespace of its own, with no engine. */
async function stack(namespace: string, files: Record<string, string>, env = lab.env) {
  const rig = await adapterRig(adapter, files, { env });
  const session = (inputs: object = {}, more: any = {}) =>
    rig.session({ inputs, ...more, settings: { context: "dev", namespace, ...more.settings } });
  const run = (mode: "normal" | "destroy") => async (inputs?: object, more?: object) => {
    const prepared = await session(inputs, more);
    const plan = (await prepared.plan(mode)) as ApplicablePlan;
    await prepared.apply(plan);
    return plan;
  };
  return {
    ...rig,
    session,
    plan: async (inputs?: object, more?: object): Promise<any> => (await session(inputs, more)).plan("normal"),
    apply: run("normal"),
    destroy: run("destroy"),
  };
}

const WEB = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web:1
          ports: [{name: http, containerPort: {{ .Values.port }} }]
          env:
            - {name: PORT, value: "{{ .Values.port }}"}
            {{- if .Values.extra }}
            - {name: EXTRA, value: "1"}
            {{- end }}
{{- if .Values.extra }}
${configMap("dropped", "a: b")}${configMap("kept", "a: b", "annotations: {helm.sh/resource-policy: keep}")}
{{- end }}
`;

describe.concurrent("helm", () => {
  test.each([3, 4] as const)(
    "Helm %i: a release made by hand is imported as it is, and then goes as under the bare tool",
    async (version) => {
      const [namespace, env] = [`parity${version}`, ENVS[version]];
      const app = await stack(namespace, chart("module", { web: WEB }, { "values.yaml": "port: 80" }), env);
      await bare(`install app module --create-namespace --namespace=${namespace} --set=extra=true`, app.root, env);
      const path = `/apis/apps/v1/namespaces/${namespace}/deployments/web`;
      const container = async () => (await api("GET", path)).spec.template.spec.containers[0];

      expect(actions(await app.apply({ extra: true }))).toEqual([`import Release/${namespace}/app`]);
      expect([await revisions(namespace), (await api("GET", path)).metadata.generation]).toEqual([["deployed"], 1]);

      const edited = { ...(await container()), image: "by-hand" };
      await api("PATCH", path, { spec: { template: { spec: { containers: [edited] } } } });
      const upgrade = await app.apply({ port: 81 });
      expect(actions(upgrade)).toEqual([
        `update Release/${namespace}/app`,
        `update Deployment.apps/${namespace}/web`,
        `forget ConfigMap/${namespace}/kept`,
        `delete ConfigMap/${namespace}/dropped`,
      ]);
      const removed = spanText(upgrade.display).match(/(?<=^ {4}- +(- )?)\w.*/gm);
      expect(removed).toEqual(expect.arrayContaining(["name: EXTRA", "image: by-hand", "containerPort: 80"]));
      expect(await container()).toMatchObject({
        image: "web:1",
        ports: [{ containerPort: 81 }],
        env: [{ name: "PORT" }],
      });
      expect(await api("GET", core(namespace, "configmaps/dropped"))).toBeUndefined();
      expect(JSON.parse((await bare(`get values app --namespace=${namespace} -o json`, app.root, env)).stdout)).toEqual(
        { port: 81 },
      );

      if (version === 3) return;
      await bare(`rollback app 1 --force-conflicts --namespace=${namespace}`, app.root, env);
      expect(actions(await (await app.session()).drift())).toEqual([
        `update Release/${namespace}/app`,
        `update Deployment.apps/${namespace}/web`,
      ]);
      await app.destroy();
      expect([await revisions(namespace), await api("GET", path)]).toEqual([[], undefined]);
      expect(await api("GET", core(namespace, "configmaps/kept"))).toBeDefined();
    },
  );

  test("a chart with random values and its own CRD is approved on a fresh cluster, settles, and shows no secret", async () => {
    const made = `token: {{ randAlphaNum 20 | quote }}
  revision: "{{ .Release.Revision }}"
  sum: {{ .Values.password | sha256sum | quote }}`;
    const widget = `{{ if .Capabilities.APIVersions.Has "example.com/v1/Widget" }}
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {size: big}}
{{ end }}`;
    const crd = (...fields: string[]) => documents(definition("Widget", { v1: fields }));
    const templates = {
      made: configMap("made", made),
      widget,
      job: hook("job-{{ randAlpha 5 | lower }}", "post-install"),
    };
    const helm = { context: "dev", namespace: "random" };
    const shop = project(
      {
        "stackctl.yaml": "version: 1\nproject: shop\ndefaults: {inputs: {unrelated: 1}}\n",
        "live/dev/env.yaml": "{}\n",
        "live/stacks.yaml": stringify({
          stacks: { app: { tool: "helm", source: "app", helm, inputs: { password: "${secret(getenv('PASSWORD'))}" } } },
        }),
        ...chart("app", templates, {
          "crds/widget.yaml": crd("size"),
          "values.schema.json": '{"additionalProperties": false, "properties": {"password": {}}}',
        }),
      },
      { ...lab.env, PASSWORD: "open-sesame" },
    );
    const plan = await shop.ok("plan --out-dir plans");
    expect(actions(plan.stack("dev/app"))).toEqual([
      "create Release/random/app",
      "invoke Job.batch/random/(job.yaml)",
      "create Namespace/random",
      "create CustomResourceDefinition.apiextensions.k8s.io/widgets.example.com",
      "create ConfigMap/random/made",
      "create Widget.example.com/random/one",
    ]);
    await shop.ok("apply --plans plans");
    const { data } = await api("GET", core("random", "configmaps/made"));
    expect((await api("GET", "/apis/batch/v1/namespaces/random/jobs")).items).toHaveLength(1);
    expect((await shop.ok("plan")).statuses).toEqual({ "dev/app": "unchanged" });

    shop.write({ "app/crds/widget.yaml": crd("size", "colour") });
    await shop.ok("apply --yes");
    const { spec } = await api("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com");
    expect(spec.versions[0].schema.openAPIV3Schema.properties.spec.properties).toHaveProperty("colour");
    expect(await revisions("random")).toEqual(["deployed"]);

    for (const secret of ["open-sesame", data.token, data.sum]) expect(filesHolding(shop.root, secret)).toEqual([]);
  });

  test("a release that a killed Helm left pending is explained, and unlock changes only its record", async () => {
    const shop = project(
      {
        "stackctl.yaml": "version: 1\nproject: shop\n",
        "live/dev/env.yaml": "{}\n",
        "live/stacks.yaml": "stacks: {app: {tool: helm, source: app, helm: {context: dev, namespace: killed}}}\n",
        ...chart("app", { map: configMap("map", "a: b"), job: hook("job", "post-install") }),
      },
      lab.env,
    );
    const install = bare("install app app --create-namespace --namespace=killed --set=hold=true", shop.root);
    await vi.waitUntil(() => api("GET", "/apis/batch/v1/namespaces/killed/jobs/job"), {
      timeout: 120_000,
      interval: 300,
    });
    install.kill("SIGKILL");
    await install.catch(() => {});
    const before = await api("GET", core("killed", "configmaps/map"));

    const stuck = await shop.json("plan");
    expect([stuck.codes, stuck.diagnostics[0].hint]).toEqual([
      ["release-pending"],
      expect.stringContaining("stackctl unlock dev/app"),
    ]);
    expect((await shop.run("unlock dev/app")).all).toContain("Cleared the pending-install of the release killed/app");
    expect([await revisions("killed"), await api("GET", core("killed", "configmaps/map"))]).toEqual([
      ["failed"],
      before,
    ]);
    await bare("upgrade app app --namespace=killed --dry-run=server", shop.root);
  });

  test("what would harm another release is refused, and what a failed upgrade made is not left behind", async () => {
    const map = configMap("map", "a: {{ randAlpha 9 }}\n  {{ .Values.more }}");
    const home = "{apiVersion: v1, kind: Namespace, metadata: {name: guarded}}";
    const app = await stack("guarded", chart("module", { map, home }), ENVS[3]);
    const port = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 99999}]}}";
    const malformed = await stack("absent", chart("module", { port }));
    await expect(malformed.plan()).rejects.toThrow("Invalid value: 99999");
    await app.apply();
    expect(await app.plan({}, { id: "prod/app" }).catch(codeOf)).toBe("release-taken");
    expect(await app.plan({}, { id: "dev/other" }).catch(codeOf)).toBe("not-in-release");
    expect(await app.plan({}, { settings: { release: "renamed" } }).catch(codeOf)).toBe("release-changed");

    writeFiles(app.root, {
      "module/templates/more.yaml": configMap("more", "a: b") + hook("job", "post-upgrade", "job:broken"),
    });
    await expect(app.apply({ more: "debug: all" })).rejects.toThrow(/post-upgrade hooks failed/);
    expect((await (await app.session()).drift()).unjudged).toMatch(/did not finish/);
    rmSync(join(app.root, "module/templates/more.yaml"));
    const mended = await app.apply();
    expect(actions(mended)).toEqual([
      "update Release/guarded/app",
      "update ConfigMap/guarded/map",
      "delete ConfigMap/guarded/more",
    ]);
    expect(mended.notes).toEqual(["the chart makes up new values in every upgrade, for ConfigMap/guarded/map"]);
    expect(await api("GET", core("guarded", "configmaps/more"))).toBeUndefined();
    expect(spanText(mended.display)).toMatch(/- +debug: all/);
    expect(Object.keys((await api("GET", core("guarded", "configmaps/map"))).data)).toEqual(["a"]);
  });

  test("unknown inputs give a preview, also with no cluster, and hide no mistake", async () => {
    const map = configMap("map", "url: {{ .Values.url | quote }}\n  fixed: text\n  key: {{ .Values.key | b64enc }}");
    const app = await stack("default", chart("module", { map, job: hook("job", "pre-install") }));
    const inputs = { url: new Unknown(["dev/api.url"]), key: markSecret("abc") };
    const withoutCluster = { unknownTarget: { keys: ["context"], waitsFor: ["dev/cluster.name"] } };
    const [there, absent] = [await app.plan(inputs), await app.plan(inputs, withoutCluster)];
    expect([there.kind, absent.kind]).toEqual(["preview", "preview"]);
    expect(absent.changes).toEqual(there.changes);
    expect(toPlain(redact(there.changes.at(-1).after.data))).toEqual({
      url: "(known after apply)",
      fixed: "text",
      key: "(secret)",
    });

    writeFiles(app.root, { "module/templates/map.yaml": "{{ .Values.url | qoute }}" });
    await expect(app.plan({ url: inputs.url }, withoutCluster)).rejects.toThrow('function "qoute" not defined');
    writeFiles(app.root, { "module/values.schema.json": '{"properties": {"size": {"type": "integer"}}}' });
    expect(await app.plan({ url: inputs.url, size: "big" }, withoutCluster).catch(codeOf)).toBe("refused-value");
    const logs = join(app.root, ".stackctl/logs");
    expect(readdirSync(logs).filter((name) => readFileSync(join(logs, name), "utf8").includes(btoa("abc")))).toEqual(
      [],
    );
  });
});
