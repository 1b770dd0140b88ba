import { startCluster } from "../../lab/kubernetes/cluster.ts";
import { labEnv } from "../support/lab.ts";
import type { Place } from "./fixture.ts";

const PATH = "/apis/example.com/v1/namespaces/default/records/subject";
export const TEXTS = ["text", "literal", "digits", "release", "word", "empty", "password"];

export const CRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: records.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Record, plural: records}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`;

/** No node runs it, so it is never ready. */
export const POD = `apiVersion: v1
kind: ServiceAccount
metadata: {name: slow}
---
apiVersion: v1
kind: Pod
metadata: {name: slow}
spec: {serviceAccountName: slow, containers: [{name: slow, image: slow}]}
`;

/** What the fixtures of kubectl and Helm share: a cluster, in which each puts its inputs into a Record. */
export async function startRecords({ dir }: Place) {
  const { api, kubeconfig, stop } = await startCluster({ dir, env: labEnv(), contexts: ["dev"] });
  const output = (name: string) => ({ kind: "Record", name: "subject", field: `metadata.annotations.${name}` });
  return {
    settings: { context: "dev", outputs: { text: output("text"), password: output("password") } },
    env: { KUBECONFIG: kubeconfig },
    broken: {
      manifest: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: broken}\ndata: {a b: c}\n",
      message: "a valid config key must consist of",
    },
    reached: () => api("GET", "/api/v1/namespaces/default/pods/slow"),
    async deployed() {
      const record = await api("GET", PATH);
      if (record === undefined) return undefined;
      const { text, literal, digits, release, word, empty, password } = record.metadata.annotations;
      const [big, nothing] = record.spec.values;
      return { text, literal, digits, release, word, empty, password, big: String(big), nothing };
    },
    tamper: () => api("PATCH", PATH, { metadata: { annotations: { word: "yes" } } }),
    stop,
  };
}
