import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { renderTwice } from "../../../src/adapters/kubernetes/render-twice.ts";
import { failure } from "../../../src/core/diagnostics.ts";
import { fromPlain, toPlain } from "../../../src/core/json.ts";
import { markSecret, Unknown } from "../../../src/core/values.ts";

const host = new Unknown(["dev/db.host"]);
const password = new Unknown(["dev/db.password"], true);
const hash = (text: string) => createHash("sha256").update(text).digest("hex");
const object = (data: unknown, name = "a") => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });

const render = (template: (values: any) => unknown[], values: object = { host }) =>
  renderTwice(async (standIn) => template(toPlain(standIn(fromPlain(values)))).map(fromPlain));

test("exactly the fields that differ are unknown, each with what it waits for", async () => {
  const template = ({ host, password }) => [
    object({
      url: `https://${host.toUpperCase()}/`,
      encoded: btoa(`x:${password}`),
      beside: markSecret(`known-secret@${host}`),
      sum: hash(host),
      list: ["same", host],
    }),
  ];
  const both = new Unknown(["dev/db.host", "dev/db.password"], true);
  expect(await render(template, { host, password })).toEqual([
    object({ url: host, encoded: password, beside: markSecret(host), sum: both, list: ["same", host] }),
  ]);
});

test("with nothing unknown it renders once, and a failure is the program's own", async () => {
  let renders = 0;
  expect(await render(() => [object(`${++renders}`)], {})).toEqual([object("1")]);
  const broken = failure("kustomize-failed", "no such file");
  await expect(renderTwice(() => Promise.reject(broken))).rejects.toBe(broken);
  expect(renders).toBe(1);
});

test("a program that insists on a number gets one", async () => {
  const template = ({ host }) => {
    if (typeof host !== "number") throw failure("kustomize-failed", "not a number");
    return [object({ port: host })];
  };
  expect(await render(template)).toEqual([object({ port: host })]);
});

test.each<[string, (values: any) => unknown[], string]>([
  ["a name", ({ host }) => [object({}, `web-${host}`)], "name, namespace or kind"],
  ["a hashed name", ({ host }) => [object({ host }, hash(host))], "the name of one ConfigMap"],
  ["a key", ({ host }) => [object({ [host]: "x" })], "the entries of data of ConfigMap/a"],
  ["a list's length", ({ host }) => [object(host.split("-"))], "the entries of data of ConfigMap/a"],
  ["a secret map", ({ host }) => [object(markSecret({ [host]: "x" }))], "the entries of data of ConfigMap/a"],
  ["a condition", ({ host }) => (host === "db" ? [object({})] : []), "shows in no field"],
  ["a conversion", ({ host }) => [object({ port: Number(host) || 0 })], "shows in no field"],
  ["a further object", ({ host }) => [object(host), ...(host.length > 9 ? [object({}, "b")] : [])], "which objects"],
  [
    "a refusal",
    () => {
      throw failure("kustomize-failed", "expected a map");
    },
    "expected a map",
  ],
])("an unknown in %s defers", async (_name, template, reason) => {
  await expect(render(template)).rejects.toMatchObject({
    deferral: { kind: "deferred", reason: expect.stringContaining(reason), waitsFor: ["dev/db.host"] },
  });
});
