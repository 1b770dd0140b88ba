import { delimiter } from "node:path";
import { HELM_3 } from "../../lab/environment.ts";
import type { Fixture } from "./fixture.ts";
import { CRD, POD, startRecords, TEXTS } from "./kubernetes.ts";

const RECORD = `apiVersion: example.com/v1
kind: Record
metadata:
  name: subject
  annotations:
${TEXTS.map((name) => `    ${name}: {{ .Values.${name} | quote }}`).join("\n")}
spec:
  values:
    - {{ .Values.big }}
    - {{ .Values.nothing | toJson }}
`;

/** This runs Helm 3, which can't repair a custom resource by itself. The example runs Helm 4. */
export const fixture: Fixture = {
  tool: "helm",
  async start(place) {
    const { settings, env, broken, ...subject } = await startRecords(place);
    return {
      ...subject,
      files: {
        "Chart.yaml": "{apiVersion: v2, name: subject, version: 1.0.0}",
        "crds/record.yaml": CRD,
        "templates/record.yaml": RECORD,
      },
      stack: { helm: settings },
      env: { ...env, PATH: HELM_3 + delimiter + place.env.PATH },
      inspection: { command: "helm list", prints: "subject-1.0.0" },
      broken: { files: { "templates/broken.yaml": broken.manifest }, message: broken.message },
      slow: { files: { "templates/pod.yaml": POD }, reached: subject.reached },
    };
  },
};
