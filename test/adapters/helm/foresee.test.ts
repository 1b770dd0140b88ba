import { expect, test } from "vitest";
import { foresee } from "../../../src/adapters/helm/foresee.ts";
import { ObjectReader } from "../../../src/adapters/helm/objects.ts";
import { helmFailed } from "../../../src/adapters/helm/program.ts";
import { toPlain } from "../../../src/core/json.ts";
import { Masker } from "../../../src/core/masker.ts";
import { markSecret, redact, reveal, Unknown, type Value } from "../../../src/core/values.ts";
import { configMap } from "./charts.ts";

const unknown = new Unknown(["dev/db.host"]);

/** The data of the object that a chart of one template, with one input, is planned to have. */
async function planned(template: (input: string) => string, input: Value) {
  const masker = new Masker();
  masker.add(input);
  const host: any = { addSecret: masker.add.bind(masker), conceal: masker.restoreMarks.bind(masker) };
  const reader = new ObjectReader({ file: "stacks.yaml", line: 1, column: 1 });
  const renderer: any = {
    checkKnownValues: async () => {},
    async render(inputs: Value) {
      const text = template((toPlain(reveal(inputs)) as any).input);
      return { objects: reader.objects([["web/templates/a.yaml", text]], { name: "web", namespace: "shop" }) };
    },
  };
  const [object] = await foresee({ host, renderer, options: {} }, { input });
  return redact(object!.body.data!);
}

const refusing = (message: string) => (): never => {
  throw helmFailed("render the chart", message);
};

test.each<[string, (input: string) => string]>([
  ["a name", (input) => configMap(`user-${input}`, "a: b")],
  ["a key", (input) => configMap("tokens", `${input}: admin`)],
])("a secret in %s is refused", async (_, template) => {
  await expect(planned(template, markSecret("hunter2"))).rejects.toMatchObject({
    diagnostics: [{ code: "misplaced-secret", message: expect.not.stringContaining("hunter2") }],
  });
});

test("a name or key that holds a secret's text by chance is not refused", async () => {
  const template = (input: string) => configMap("postgres", `postgres-password: ${input}`);
  expect(await planned(template, markSecret("postgres"))).toEqual({ "postgres-password": "(secret)" });
});

test("a decoded secret is masked, though the chart refuses a made-up one", async () => {
  const template = (input: string) =>
    atob(input) === "hunter2"
      ? configMap("a", `url: db://${atob(input)}@db\n  size: big`)
      : refusing("invalid UTF-8")();
  expect(await planned(template, markSecret(btoa("hunter2")))).toEqual({ url: "(secret)", size: "big" });
});

test.each([
  "failed to parse values/dev.yaml: error converting YAML to JSON",
  "cannot load values.yaml: error converting YAML to JSON",
  'validation: chart.metadata.version "one" is invalid',
  "library charts are not installable",
  'error calling include: template: no template "web.nmae" associated with template "gotpl"',
])("beside an unknown input, this is still an error: %s", async (message) => {
  await expect(planned(refusing(message), unknown)).rejects.toMatchObject({ diagnostics: [{ code: "tool-failed" }] });
});

test.each<[string, (input: string) => string, string]>([
  ["may have caused an error", refusing("can't evaluate field port in type interface {}"), "can't evaluate"],
  ["is all of an object's data", (input) => configMap("a", input), "data of the ConfigMap a is not known"],
])("an unknown input that %s defers", async (_, template, reason) => {
  await expect(planned(template, unknown)).rejects.toMatchObject({
    deferral: { reason: expect.stringContaining(reason), waitsFor: ["dev/db.host"] },
  });
});
