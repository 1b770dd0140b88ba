import type { Fixture } from "./fixture.ts";
import { CRD, POD, startRecords, TEXTS } from "./kubernetes.ts";

const RECORD = `apiVersion: example.com/v1
kind: Record
metadata:
  name: subject
  annotations:
${TEXTS.map((name) => `    ${name}: \${inputs.${name}}`).join("\n")}
spec:
  values:
    - \${inputs.big}
    - \${inputs.nothing}
`;

export const fixture: Fixture = {
  tool: "kubectl",
  async start(place) {
    const { settings, broken, ...subject } = await startRecords(place);
    return {
      ...subject,
      files: { "crd.yaml": CRD, "record.yaml": RECORD },
      stack: { kubectl: settings },
      inspection: { command: "kubectl get records -o name", prints: "/subject" },
      broken: { files: { "broken.yaml": broken.manifest }, message: broken.message },
      slow: { files: { "pod.yaml": POD }, reached: subject.reached },
    };
  },
};
