import { describe, expect, test } from "vitest";
import { kubectl } from "../../../src/adapters/kubectl/index.ts";
import { withLiveValues, withUnknowns } from "../../../src/adapters/kubernetes/unknowns.ts";
import { toPlain } from "../../../src/core/json.ts";
import { hasSecret, markSecret, redact, Unknown } from "../../../src/core/values.ts";
import { adapterRig, spanText } from "../../support/job.ts";

const x = new Unknown(["dev/net.x"]);
const LATER = "(known after apply)";

test("a dry run gets live values or nothing in place of unknown ones, and its answer is unknown there again", () => {
  const body = {
    env: [
      { name: "A", value: x },
      { name: "B", value: x },
    ],
    args: ["-v", x],
    added: { key: x },
  };
  const live = { env: [{ name: "INJECTED" }, { name: "A", value: "old" }], args: ["-v"] };
  const sent = { env: [{ name: "A", value: "old" }, { name: "B" }], args: ["-v"], added: {} };
  expect(withLiveValues(body, live)).toEqual(sent);
  const answer = { env: [{ name: "INJECTED" }, ...sent.env], args: ["-v"], defaulted: "yes" };
  expect(withUnknowns(body, answer)).toEqual({ ...body, env: [{ name: "INJECTED" }, ...body.env], defaulted: "yes" });
});

describe("with no cluster yet", () => {
  const object = (kind: string, metadata = "name: a", rest = "", apiVersion = "v1") =>
    `---\napiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: {${metadata}}\n${rest}\n`;

  async function plan(text: string, options: object = {}): Promise<any> {
    const rig = await adapterRig(kubectl, { "module/a.yaml": text });
    const session = await rig.session({
      inputs: { x, pin: markSecret("Zq1") },
      settings: { namespace: "shop" },
      unknownTarget: { keys: ["kubeconfig"], waitsFor: ["dev/cluster.kubeconfig"] },
      pendingDependencies: ["dev/cluster"],
      ...options,
    });
    const result = await session.plan("normal");
    expect(rig.commands).toEqual([]);
    expect(() => session.apply(result as any)).toThrow("latest plan");
    return result;
  }

  test("every object is a create, and only what the manifests set is a known output", async () => {
    const outputs = {
      known: { kind: "ConfigMap", name: "a", field: "data.known" },
      url: { kind: "ConfigMap", name: "a", field: "data.url" },
      token: { kind: "Secret", name: "a", field: "data.token" },
      foreign: { kind: "secret", name: "other", field: "data.key" },
    };
    const preview = await plan(
      object(
        "ConfigMap",
        "name: a",
        'data: {known: "yes", url: "https://${inputs.x}", mixed: "${inputs.pin}@${inputs.x}"}',
      ) +
        object("Secret", "name: a", 'stringData: {token: "${inputs.x}"}') +
        object("Namespace", 'name: shop, namespace: ignored, annotations: "${inputs.x}"') +
        object("Issuer", "name: a", "", "example.com/v1"),
      { settings: { namespace: "shop", outputs } },
    );
    expect(preview.kind).toBe("preview");
    const [namespace, configMap, secret, issuer] = preview.changes;
    expect([namespace, configMap, secret, issuer].map(({ action, address }) => `${action} ${address}`)).toEqual([
      "create Namespace/shop",
      "create ConfigMap/shop/a",
      "create Secret/shop/a",
      "create Issuer.example.com/a",
    ]);
    expect(namespace.after.metadata).toEqual({ name: "shop", annotations: x });
    expect(configMap.after.data).toEqual({ known: "yes", url: x, mixed: markSecret(x) });
    expect(toPlain(redact(preview.outputs))).toEqual({ known: "yes", url: LATER, token: LATER, foreign: LATER });
    expect(Object.keys(outputs).filter((name) => hasSecret(preview.outputs[name]))).toEqual(["token", "foreign"]);
    expect(spanText(preview.display)).toContain(`url: ${LATER}`);
    expect(preview.notes.join("\n")).toMatch(/no server has checked it\n.*Issuer.example.com/);
  });

  const definition = (spec: string) => object("CustomResourceDefinition", "name: a", spec, "apiextensions.k8s.io/v1");
  test.each([
    ["a whole object is", "${inputs.x}"],
    ["kind of an object a is", object('"${inputs.x}"')],
    ["metadata.name of the Pod is", object("Pod", 'name: "web-${inputs.x}"')],
    ["metadata.namespace of the Pod a is", object("Pod", 'name: a, namespace: "${inputs.x}"')],
    ["spec of the Pod a is", object("Pod", "name: a", "spec: ${inputs.x.spec}")],
    ["stringData of the Secret a is", object("Secret", "name: a", "stringData: ${inputs.x}")],
    ["items of the List is", object("List", "", "items: ${inputs.x}")],
    ["spec.scope of the CustomResourceDefinition a is", definition('spec: {scope: "${inputs.x}"}')],
    ["generateName is named after values that are", object("Pod", "generateName: a", 'spec: {a: "${inputs.x}"}')],
  ])("it is deferred if %s not known yet", async (reason, text) => {
    expect(await plan(text)).toEqual({
      kind: "deferred",
      reason: expect.stringContaining(`${reason} not known yet (module/a.yaml:`),
      waitsFor: ["dev/net.x"],
    });
  });

  test("it is deferred if the kubeconfig decides a namespace, or an unknown label a selection", async () => {
    expect(await plan(object("Pod"), { settings: {} })).toMatchObject({ waitsFor: ["dev/cluster.kubeconfig"] });
    const labelled = object("Pod", 'name: a, labels: {app: "${inputs.x}"}');
    expect((await plan(labelled, { args: ["-l", "app=web"] })).reason).toContain("the selector needs the labels");
  });

  test("a mistake in another object is still an error", async () => {
    await expect(plan(`${object("Pod", 'name: "${inputs.x}"')}---\nkind: Pod`)).rejects.toThrow(
      "not a Kubernetes object",
    );
  });
});
