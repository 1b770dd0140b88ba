import type { Api } from "../../../lab/kubernetes/api.ts";

export function crd(
  kind: string,
  scope: string,
  { categories = [] as string[], versions = ["v1"], group = "example.com", hasStatus = true } = {},
) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return JSON.stringify({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural, categories },
      versions: versions.map((name, i) => ({
        name,
        served: true,
        storage: i === 0,
        subresources: hasStatus ? { status: {} } : undefined,
        schema,
      })),
    },
  });
}

/** Crossplane's own kind, a provider's kind, and a definition that gives the kinds `XDatabase` and `Database`. */
export const PLATFORM = `${crd("CompositeResourceDefinition", "Cluster", { group: "apiextensions.crossplane.io" })}
---
${crd("Instance", "Cluster", { categories: ["crossplane", "managed"] })}
---
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata: {name: xdatabases.example.com}
spec: {group: example.com, names: {kind: XDatabase}, claimNames: {kind: Database}}
`;

export async function establishDefinitions(api: Api) {
  const path = "/apis/apiextensions.crossplane.io/v1/compositeresourcedefinitions";
  for (const { metadata, spec, status } of (await api("GET", path))?.items ?? []) {
    if (status) continue;
    const conditions = ["Established", "Offered"].map((type) => ({ type, status: "True" }));
    await api("PATCH", `${path}/${metadata.name}/status`, { status: { conditions } });
    for (const made of [
      crd(spec.names.kind, "Cluster", { categories: ["composite"] }),
      crd(spec.claimNames.kind, "Namespaced", { categories: ["claim"] }),
    ]) {
      await api("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", JSON.parse(made));
    }
  }
}

const ROOT = "/apis/example.com/v1";

/** Does what Crossplane would for a claim: a composite, a managed resource and a connection Secret. `huge` fails. */
export async function composeDatabases(api: Api) {
  for (const claim of (await api("GET", `${ROOT}/databases`))?.items ?? []) {
    const { name, namespace, generation } = claim.metadata;
    if (claim.status?.conditions[0].observedGeneration === generation) continue;
    const path = `${ROOT}/namespaces/${namespace}/databases/${name}`;
    const ref = (kind: string) => ({ apiVersion: "example.com/v1", kind, name });
    const make = (kind: string, spec: object) =>
      api("POST", `${ROOT}/${kind.toLowerCase()}s`, { ...ref(kind), name: undefined, metadata: { name }, spec });

    if (claim.spec.resourceRef === undefined) {
      await make("XDatabase", { resourceRefs: [ref("Instance")] });
      const { uid } = (await make("Instance", {})).metadata;
      await api("POST", "/api/v1/namespaces/default/events", {
        metadata: { name },
        involvedObject: { ...ref("Instance"), uid },
        type: "Warning",
        reason: "CannotCreateExternalResource",
        message: "InstanceQuotaExceeded",
      });
      await api("PATCH", path, { spec: { resourceRef: ref("XDatabase") } });
      continue;
    }

    const works = claim.spec.size !== "huge";
    const report = (at: string, synced: boolean, message: string, observedGeneration?: number) => {
      const of = (type: string, good: boolean) => ({
        type,
        observedGeneration,
        status: good ? "True" : "False",
        message,
      });
      const conditions = [of("Synced", works || synced), of("Ready", works)];
      return api("PATCH", `${at}/status`, { status: { conditions, host: `${name}.db.example.com` } });
    };
    await report(`${ROOT}/instances/${name}`, false, "create failed: no such size");
    await report(`${ROOT}/xdatabases/${name}`, true, "Unready resources: instance");
    await report(path, true, "waiting for the composite", generation);
    if (!works) continue;
    await api("POST", `/api/v1/namespaces/${namespace}/secrets`, {
      metadata: { name: claim.spec.writeConnectionSecretToRef.name },
      stringData: { "db.password": "made-by-the-provider" },
    });
  }
}
