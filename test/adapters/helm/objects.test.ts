import { expect, test } from "vitest";
import { parseFlags } from "../../../src/adapters/helm/arguments.ts";
import { fieldsSetBy } from "../../../src/adapters/helm/baseline.ts";
import { patched } from "../../../src/adapters/helm/client-side.ts";
import { ObjectReader, splitManifest } from "../../../src/adapters/helm/objects.ts";
import { settledExcept } from "../../../src/adapters/helm/settled.ts";
import { hookChanges } from "../../../src/adapters/helm/show.ts";
import { entryWith, isAsApplied } from "../../../src/adapters/kubernetes/drift.ts";
import { refOf } from "../../../src/adapters/kubernetes/objects.ts";
import { fromPlain, toPlain } from "../../../src/core/json.ts";
import type { ValueMap } from "../../../src/core/values.ts";
import { configMap } from "./charts.ts";

const read = (text: string) =>
  new ObjectReader({ file: "stacks.yaml", line: 1, column: 1 }).objects(
    splitManifest(`---\n# Source: web/templates/a.yaml\n${text}`),
    { name: "web", namespace: "shop" },
  );
const object = (type: string, rest: object) => {
  const [apiVersion, kind] = type.split(" ");
  return fromPlain({ apiVersion, kind, metadata: { name: "web", uid: "1" }, ...rest }) as ValueMap;
};
const pod = (spec: object) => object("v1 Pod", { spec });
const hook = (name: string, events: string, data = "a: b") =>
  configMap(name, data, `annotations: {helm.sh/hook: "${events}"}`);

test("a render may set a key twice, as Helm allows, and its tests are left out", () => {
  const objects = read(configMap("twice", "a: first\n  a: last") + hook("check", "test"));
  expect(objects.map(({ body }) => body.data)).toEqual([{ a: "last" }]);
});

test.each([
  ['a: "one\ntwo\n\nthree"', "one two\nthree"],
  ["a: 'it''s\r\n [open'", "it's [open"],
  ['a: {\n"b": ["]", # }\n"c"]\n}', { b: ["]", "c"] }],
  ['a:\n  - b: [x,\n  y]\n    c: |\n      "as it is\n  - "p\nq"', [{ b: ["x", true], c: '"as it is\n' }, "p q"]],
  ['a: "text"# comment', "text"],
])("a render may space %j as loosely as Helm allows", (data, value) => {
  expect(read(configMap("loose", `${data}\n  z: last`))[0]?.body.data).toEqual({ a: value, z: "last" });
});

test("a quote that is not closed in its own document is an error", () => {
  expect(() => read(configMap("a", 'a: "open') + configMap("b", 'b: inch"'))).toThrow("not valid YAML");
});

test("hooks are listed in the order in which they run, and hide the values that they no longer have", () => {
  const now = read(
    hook("late", "post-upgrade") + hook("early", "pre-install, pre-upgrade") + hook("never", "pre-delete"),
  );
  const shown = hookChanges(
    now,
    read(hook("late", "post-upgrade", "a: b\n  password: hunter2")),
    "upgrade",
    parseFlags([]),
  );
  expect(shown.map(([{ address }]) => address)).toEqual(["ConfigMap/early", "ConfigMap/late"]);
  expect(shown[1]?.[1]).toMatch(/- +password: \(earlier value\)/);
  expect(hookChanges(now, [], "upgrade", parseFlags(["--no-hooks"]))).toEqual([]);
});

test("a client-side upgrade drops what the chart dropped, and keeps what others added", () => {
  const old = pod({ hostname: "old", containers: [{ name: "web", image: "1", tty: true }, { name: "gone" }] });
  const live = pod({
    hostname: "old",
    nodeName: "a",
    containers: [{ name: "mesh" }, { name: "web", image: "hand", tty: true, stdin: true }, { name: "gone" }],
  });
  const next = pod({ nodeName: null, containers: [{ name: "web", image: "1" }, { name: "new" }] });
  expect(toPlain(patched(old, next, live).spec!)).toEqual({
    nodeName: "a",
    containers: [{ name: "mesh" }, { name: "web", image: "1", stdin: true }, { name: "new" }],
  });
});

test.each([
  [
    "a sidecar that is added",
    false,
    "v1 Pod",
    { containers: [{ name: "a" }] },
    { containers: [{ name: "b" }, { name: "a" }] },
  ],
  ["a field in an empty map", false, "v1 Pod", { securityContext: {} }, { securityContext: { fsGroup: 1 } }],
  ["an injected certificate", false, "a.io/v1 Hook", { url: "a", caBundle: "Cg==" }, { url: "a", caBundle: "real" }],
  [
    "another image",
    true,
    "v1 Pod",
    { containers: [{ name: "a", image: "1" }] },
    { containers: [{ name: "a", image: "2" }] },
  ],
  [
    "a subject that is added",
    true,
    "rbac.authorization.k8s.io/v1 RoleBinding",
    { subjects: [{ name: "a" }] },
    { subjects: [{ name: "a" }, { name: "b" }] },
  ],
])("is %s drift? %s", (_, isDrift, type, spec, later) => {
  const body = object(type, { spec });
  const entry = entryWith(refOf(body), body, [], fieldsSetBy({ ref: refOf(body), body }));
  expect(isAsApplied(entry, object(type, { spec: later }))).toBe(!isDrift);
});

test.each([
  ["a random field", "token: b\n  size: s", {}, ["web/templates/a.yaml ConfigMap data.token"]],
  ["a field that a lookup has changed", "token: b\n  size: m", {}, undefined],
  ["a random field of an edited chart", "token: b\n  size: s", { sameFiles: false }, undefined],
  ["a value that no template prints", "token: a\n  size: s", { values: { more: 1 } }, undefined],
])("whether a release is settled, with %s", async (_, data, { sameFiles = true, values = {} }: any, varying) => {
  const last = { status: "deployed", chart: {}, values: {} };
  const context: any = { last, isAsDeployed: true, release: {}, job: { stack: { inputs: {} } } };
  const renderer: any = {
    render: async () => ({ objects: read(configMap("a", data.replace(/token: \w/, "token: c"))) }),
  };
  const rendering: any = { revision: { ...last, values }, objects: read(configMap("a", data)) };
  expect(
    await settledExcept(context, renderer, rendering, read(configMap("a", "token: a\n  size: s")), sameFiles),
  ).toEqual(varying);
});
