import { labEnvironment } from "../lab/environment.ts";
import { startCluster } from "../lab/kubernetes/cluster.ts";
import { type Files, numbered } from "./estate.ts";
import { type Ground, stackctl } from "./ground.ts";
import type { Command } from "./measure.ts";
import type { Race } from "./race.ts";

const [OURS, THEIRS] = ["stackctl", "Helm's dry run"];

/** Five objects for each component. Six components make a chart of the size of a common operator's. */
const COMPONENTS = 6;

const LABELS = `{{- define "labels" -}}
app.kubernetes.io/name: {{ .name }}
app.kubernetes.io/instance: {{ .top.Release.Name }}
helm.sh/chart: {{ .top.Chart.Name }}-{{ .top.Chart.Version }}
{{- end }}
`;

function component(name: string): string {
  const object = (apiVersion: string, kind: string): string => `---
apiVersion: ${apiVersion}
kind: ${kind}
metadata:
  name: ${name}
  labels: {{- include "labels" (dict "name" "${name}" "top" $) | nindent 4 }}`;
  return `${object("v1", "ServiceAccount")}
${object("rbac.authorization.k8s.io/v1", "Role")}
rules: [{apiGroups: [""], resources: [pods, services], verbs: [get, list, watch]}]
${object("v1", "ConfigMap")}
data: {{- toYaml .Values.settings | nindent 2 }}
${object("v1", "Service")}
spec: {selector: {app: ${name}}, ports: [{name: http, port: 80}]}
${object("apps/v1", "Deployment")}
spec:
  selector: {matchLabels: {app: ${name}}}
  template:
    metadata: {labels: {app: ${name}}}
    spec:
      serviceAccountName: ${name}
      containers:
        - name: main
          image: {{ .Values.image }}
          envFrom: [{configMapRef: {name: ${name}}}]
          resources: {{- toYaml .Values.resources | nindent 12 }}
`;
}

const FILES: Files = {
  "stackctl.yaml": "version: 1\nproject: bench\n",
  "live/dev/env.yaml": "{}\n",
  "live/stacks.yaml": "stacks: {app: {tool: helm, source: chart, inputs: {image: web}, helm: {context: dev}}}\n",
  "chart/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}\n",
  "chart/values.yaml": "settings: {level: info}\nresources: {requests: {cpu: 50m, memory: 64Mi}}\n",
  "chart/templates/_labels.tpl": LABELS,
  ...Object.fromEntries(numbered("part", COMPONENTS).map((name) => [`chart/templates/${name}.yaml`, component(name)])),
};

/** The plan of an unchanged release, against the dry run that Helm makes of the same upgrade. */
export async function helmRace(ground: Ground): Promise<Race> {
  const env = labEnvironment(ground.folder({}));
  const { kubeconfig, stop } = await startCluster({ dir: ground.folder({}), env, contexts: ["dev"] });
  const cwd = ground.folder(FILES);
  const inCluster = (command: Command): Command => ({ ...command, env: { KUBECONFIG: kubeconfig } });
  await ground.meter.run(inCluster(stackctl(cwd, "apply", "--yes")));

  const dryRun = "upgrade --install app chart --kube-context=dev --dry-run=server --set=image=web".split(" ");
  return {
    contenders: [
      { name: THEIRS, command: () => inCluster({ cwd, argv: ["helm", ...dryRun] }), warmUp: true },
      { name: OURS, command: () => inCluster(stackctl(cwd, "plan", "--detailed-exitcode")), warmUp: true },
    ],
    targets: [{ of: OURS, to: THEIRS, measure: "wall", atMost: 2 }],
    // The cluster would take processor time from the rows that follow.
    findings() {
      void stop();
      return [];
    },
  };
}
