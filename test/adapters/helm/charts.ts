import { stringify } from "yaml";

/** A chart's files under a folder. Each key of `templates` is a file's name without its ending. */
export function chart(
  dir: string,
  templates: Record<string, string>,
  more: Record<string, string> = {},
  metadata: object = {},
) {
  const files = {
    "Chart.yaml": stringify({ apiVersion: "v2", name: dir.split("/").at(-1), version: "1.0.0", ...metadata }),
    ...Object.fromEntries(Object.entries(templates).map(([name, text]) => [`templates/${name}.yaml`, text])),
    ...more,
  };
  return Object.fromEntries(Object.entries(files).map(([name, text]) => [`${dir}/${name}`, text]));
}

export const configMap = (name: string, data: string, metadata = "") =>
  `---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n  ${metadata}\ndata:\n  ${data}\n`;

export const hook = (name: string, events: string, image = "job:1") => `---
apiVersion: batch/v1
kind: Job
metadata:
  name: ${name}
  annotations: {helm.sh/hook: "${events}"}
spec:
  suspend: {{ .Values.hold | default false }}
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: "${image}"}]}}
`;
