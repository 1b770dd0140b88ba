import { stringify } from "yaml";

export const documents = (...objects: object[]) =>
  objects.map((one) => `---\n${stringify(one, { aliasDuplicateObjects: false })}`).join("");

export const object = (type: string, name: string, rest: object = {}, metadata: object = {}) => {
  const [apiVersion, kind] = type.split(" ");
  return { apiVersion, kind, metadata: { name, ...metadata }, ...rest };
};

export const workload = (kind: string, name: string, spec: object = {}, container: object = {}) =>
  object(`apps/v1 ${kind}`, name, {
    spec: {
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name } }, spec: { containers: [{ name, image: "web", ...container }] } },
      ...spec,
    },
  });

export const service = (name: string, nodePort: number) =>
  object("v1 Service", name, { spec: { type: "NodePort", ports: [{ port: 80, nodePort }] } });

/** Each version lists the text fields of its `spec`. The last one is stored. */
export function definition(kind: string, versions: Record<string, string[]>, status?: object) {
  const plural = `${kind.toLowerCase()}s`;
  const version = ([name, fields]: [string, string[]], index: number, all: unknown[]) => {
    const spec = { type: "object", properties: Object.fromEntries(fields.map((key) => [key, { type: "string" }])) };
    const schema = { openAPIV3Schema: { type: "object", properties: { spec, status } } };
    return { name, served: true, storage: index === all.length - 1, schema, subresources: status && { status: {} } };
  };
  return object("apiextensions.k8s.io/v1 CustomResourceDefinition", `${plural}.example.com`, {
    spec: {
      group: "example.com",
      scope: "Namespaced",
      names: { kind, plural },
      versions: Object.entries(versions).map(version),
    },
  });
}
