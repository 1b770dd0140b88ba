import { expect, test } from "vitest";
import { blockersOf } from "../../../src/adapters/kubernetes/blockers.ts";
import { transientCause } from "../../../src/adapters/kubernetes/program.ts";
import { declaredBy, isUndated, missingStatus } from "../../../src/adapters/kubernetes/readiness.ts";
import { fromPlain } from "../../../src/core/json.ts";
import type { ValueMap } from "../../../src/core/values.ts";

test.each([
  ["Unable to connect to the server: net/http: TLS handshake timeout", "connection"],
  ["Unable to connect to the server: read tcp 127.0.0.1:1->127.0.0.1:2: read: connection reset by peer", "connection"],
  ['error: Get "https://127.0.0.1/api": unexpected EOF', "connection"],
  ["Unable to connect to the server: EOF", "connection"],
  ["The connection to the server 127.0.0.1:1 was refused - did you specify the right host or port?", "absent"],
  ["Error from server: etcdserver: leader changed", "busy"],
  ["Error from server: etcdserver: request timed out", "busy"],
  ["Error from server (TooManyRequests): please try again later", "busy"],
  ['Error from server (InternalError): an error on the server ("") has prevented the request from succeeding', "busy"],
  ["Error from server: etcdserver: request is too large", undefined],
  ["Unable to connect to the server: tls: failed to verify certificate: x509: unknown authority", undefined],
  ["error: You must be logged in to the server (Unauthorized)", undefined],
  ['Error from server (InternalError): failed calling webhook "a": dial tcp 10.96.0.9:443: i/o timeout', undefined],
])("%s passes by itself: %s", (message, cause) => {
  expect(transientCause(message)).toBe(cause);
});

const changing = [
  "update ResourceQuota/shop/small",
  "update ResourceQuota/other/small",
  "create ConfigMap/shop/unrelated",
  "delete ConfigMap/shop/web",
  "delete Ingress.networking.k8s.io/shop/old",
  "create RoleBinding.rbac.authorization.k8s.io/shop/more",
  "update Deployment.apps/policy/engine",
].map((text) => {
  const [, action, kind = "", group = "", namespace = "", name = ""] =
    /(\w+) (\w+)\.?(.*?)\/(.*)\/(.*)/.exec(text) ?? [];
  const [body, live] = [action === "delete" ? undefined : {}, action === "create" ? undefined : {}];
  return { text, ref: { kind, group, namespace, name }, body, live };
});

test.each([
  ["is forbidden: exceeded quota: small, requested: count/ingresses=1", ["update ResourceQuota/shop/small"]],
  ["is forbidden: exceeded quota: untouched, requested: count/ingresses=1", []],
  ['is forbidden: User "a" cannot patch resource', ["create RoleBinding.rbac.authorization.k8s.io/shop/more"]],
  [
    'admission webhook "a" denied the request: already defined in shop/old',
    ["delete Ingress.networking.k8s.io/shop/old"],
  ],
  ['admission webhook "a" denied the request: web has no owner', []],
  ['failed calling webhook "a": Post "https://engine.policy.svc:443/"', ["update Deployment.apps/policy/engine"]],
  ["is invalid: spec.rules: Required value", []],
])("an Ingress that is refused with %j waits for %j", (message, expected) => {
  const ref = { kind: "Ingress", group: "networking.k8s.io", namespace: "shop", name: "web" };
  expect(blockersOf({ ref, body: {}, message }, changing).map(({ text }: any) => text)).toEqual(expected);
});

test("a CRD declares a status by its schema, its subresource or its Ready column", () => {
  const declared = (version: object) =>
    declaredBy(fromPlain({ spec: { versions: [{ name: "v1", ...version }] } }), "a.io/v1");
  const withStatus = (status: object) => ({ schema: { openAPIV3Schema: { properties: { status } } } });
  const versions = [
    {},
    { subresources: { status: {} } },
    withStatus({}),
    withStatus({ properties: { conditions: {} } }),
    { additionalPrinterColumns: [{ jsonPath: '.status.conditions[?(@.type=="Ready")].status' }] },
  ];
  expect(versions.map(declared)).toEqual([undefined, "status", "status", "conditions", "Ready"]);
});

test("a status that holds only its schema's defaults has not been written", () => {
  const object = (fieldsV1: object) =>
    fromPlain({ metadata: { managedFields: [{ fieldsV1 }] }, status: { phase: "New" } }) as ValueMap;
  expect(missingStatus(object({ "f:spec": {} }), "status")).toBe("status");
  expect(missingStatus(object({ "f:status": {} }), "status")).toBeUndefined();
  expect(missingStatus(object({ "f:status": {} }), "conditions")).toBe("conditions");
});

test("an update is waited for only where the status can't say which generation it is about", () => {
  const claim = (generation: number, dated = {}) =>
    fromPlain({
      apiVersion: "example.com/v1",
      kind: "Database",
      metadata: { generation },
      status: { conditions: [{ type: "Ready", status: "True", ...dated }] },
    });
  const updates = [claim(2), claim(1), claim(2, { observedGeneration: 1 })];
  expect(updates.map((after) => isUndated(claim(1), after))).toEqual([true, false, false]);
});
