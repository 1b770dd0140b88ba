import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { kubectl } from "../../../src/adapters/kubectl/index.ts";
import { loadManifests } from "../../../src/adapters/kubectl/manifests.ts";
import { readSource } from "../../../src/adapters/kubectl/source.ts";
import { parseArguments } from "../../../src/adapters/kubernetes/arguments.ts";
import { parseDocuments } from "../../../src/adapters/kubernetes/documents.ts";
import { Failure } from "../../../src/core/diagnostics.ts";
import { parseJson, stringifyJson, toPlain } from "../../../src/core/json.ts";
import { markSecret, Numeral, redact, reveal, Unknown } from "../../../src/core/values.ts";
import { adapterRig, sketch } from "../../support/job.ts";
import { labEnv } from "../../support/lab.ts";

const head = (kind: string, name = "a") => `apiVersion: v1\nkind: ${kind}\nmetadata: {name: ${name}}\n`;

async function load(files: Record<string, string>, options = {}) {
  const rig = await adapterRig(kubectl, files);
  const job = await rig.job(options);
  const { manifests, deferral } = await loadManifests(await readSource(job.stack.module, rig.root), job);
  const bodies = manifests.map(({ body }) => body);
  const [plain, shown] = [redact(reveal(bodies)), redact(bodies)].map((value) => toPlain(value) as any[]);
  return { rig, job, bodies, deferral, plain, shown };
}

const problemOf = (text: string, inputs = {}) =>
  load({ "module/a.yaml": text }, { inputs }).then(
    () => undefined,
    (thrown) => thrown.diagnostics[0],
  );

describe("YAML", () => {
  test("means what it means to kubectl itself", () => {
    const generated = fc.sample(
      fc.string({ unit: fc.constantFrom(..."001789_.eExob+-"), minLength: 1, maxLength: 6 }),
      { seed: 7, numRuns: 3000 },
    );
    const scalars = [
      ..."0644 0o644 0x1F 0b11 -0b11 089 1_000 1:30 1.10 1e3 .5 +1 9007199254740993 2024-01-01 ~ null".split(" "),
      ..."y Y n yes No on OFF true tRue '0644' \"yes\" = 2001-12-14T21:59:43Z".split(" "),
      ...["!!str 12", "!!int '12'", "!!binary aGk=", "", "|\n    a\n    b", ">-\n    a\n    b"],
      ...generated.filter((text) => text !== "-"),
    ];
    const text = `${head("Thing")}base: &base {a: 1, b: 2}
other: &other {b: 3, c: 4}
after: {<<: *base, a: 9}
before: {a: 9, <<: *base}
both: {<<: [*base, *other]}
keys: {on: 1, 010: 2, "no": 3, __proto__: 4}
scalars:
${scalars.map((scalar) => `  - ${scalar}`).join("\n")}
`;
    const args = ["patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-o", "json"];
    const theirs = parseJson(execFileSync("kubectl", args, { input: text, env: labEnv(), encoding: "utf8" }));
    const ours = parseDocuments(text, "a.yaml")[0]!.value;
    const labelled = (value: any) => ({ ...value, scalars: value.scalars.map((item, i) => [scalars[i], item]) });
    const noNegativeZero = (value) => JSON.parse(JSON.stringify(toPlain(value)));
    expect(labelled(noNegativeZero(ours))).toEqual(labelled(noNegativeZero(theirs)));
    expect(stringifyJson(ours)).toContain("9007199254740993");
  });

  test("a BOM, CRLF, empty documents, lists, JSON and subfolders all load", async () => {
    const { plain } = await load({
      "module/a é.yaml": `\ufeff---\n# nothing\n---\n${head("ConfigMap")}data:\n  k: |\n    x\n---\n`.replaceAll(
        "\n",
        "\r\n",
      ),
      "module/empty.yml": "",
      "module/sub/list.json":
        '{\n\t"kind": "List",\n\t"items": [{"apiVersion":"v1","kind":"Pod","metadata":{"name":"b","uid":"1"}}]\n}',
      "module/.lint.yaml": "rules: {}",
      "module/README.md": "${inputs.no}",
    });
    expect(plain.map(({ kind, data }) => [kind, data])).toEqual([
      ["ConfigMap", { k: "x\n" }],
      ["Pod", undefined],
    ]);
    expect(plain[1].metadata.uid).toBeUndefined();
  });

  const bomb = [..."bcdefghij"].map((name, i) => `${name}: &${name} [${Array(9).fill(`*${"abcdefghi"[i]}`)}]`);
  test.each([
    ["a:\n\tb: 1", /not valid YAML/, 2],
    [`${head("Pod")}${head("Pod")}`, /"apiVersion" is set twice/, 4],
    ["replicas: 3", /not a Kubernetes object/, 1],
    ["a: &a [*a]", /no finished anchor/, 1],
    [`a: &a [x]\n${bomb.join("\n")}`, /aliases expand/, 7],
    [`a: ${"[".repeat(300)}${"]".repeat(300)}`, /nested more than 200/, 1],
    [`a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, /nested more than 200/, 1],
    [`${head("Secret")}stringData: {pin: 1234}`, /stringData.pin of Secret\/a must be text/, 1],
    [`${head("Pod")}x: \${inputs.gone}`, /inputs.gone has no value/, 4],
    [`${head("Pod")}x: \${inputs.map.b}`, /inputs.map.b has no value/, 4],
    [`${head("Pod")}x: a-\${inputs.map}`, /has no text/, 4],
    [`${head("Pod")}x: \${inputs.a + 1}`, /not an expression/, 4],
    [`${head("Pod")}\${inputs.map}: 1`, /not in a key/, 4],
    [head("Pod", '"${inputs.secret}"'), /can't be secret/, 1],
  ])("bad manifest %# is refused at its line", async (text, message, line) => {
    expect(await problemOf(text, { map: { a: 1 }, secret: markSecret("x") })).toMatchObject({
      message: expect.stringMatching(message),
      at: { file: "module/a.yaml", line },
    });
  });

  test("a file past the limit is refused unread", async () => {
    expect((await problemOf("#".repeat(16 * 2 ** 20 + 1))).message).toMatch(/larger than 16 MB/);
  });

  test("any text gives documents or a diagnostic", () => {
    const unit = fc.constantFrom(..."ab: \n-[]{},&*!|>'\"#?%", "<<: ", "---\n", "${inputs.", "!!set ", "!!omap ");
    const property = fc.property(fc.string({ unit, maxLength: 14 }), (text) => {
      try {
        parseDocuments(text, "a.yaml");
      } catch (thrown) {
        expect(thrown).toBeInstanceOf(Failure);
      }
    });
    fc.assert(property, { seed: 3, numRuns: 1000 });
  });
});

const TRICKY = '${inputs.port} $${inputs.port} %{y} {{ z }} $& "q" \\ é😀\n# end: [';
const INPUTS = {
  port: 8080,
  big: 9007199254740993n,
  account: new Numeral("12345678901", "012345678901"),
  word: "no",
  tricky: TRICKY,
  tags: { version: new Numeral("1.10"), live: true },
  db: markSecret({ password: "hunter22", port: Numeral.of(5432) }),
};
const THING = `apiVersion: example.com/v1
kind: Thing
metadata:
  name: a
  labels: \${inputs.tags}
spec:
  port: "\${inputs.port}"
  big: \${inputs.big}
  word: \${inputs.word}
  tricky: \${inputs.tricky}
  script: |
    echo \${HOME} $\${HOME} $\${inputs.port} \${inputs.account}
  env: [{name: ID, value: "\${inputs.account}"}]
  dbPort: \${inputs.db.port}
  url: pg://u:\${inputs.db.password}@db
`;

describe("inputs", () => {
  test.each([
    ["folder", {}],
    ["kustomization", { "module/kustomization.yaml": "resources: [a.yaml]" }],
  ])("arrive typed, exact and unexpanded in a %s", async (_name, files) => {
    const { bodies, plain, shown } = await load({ "module/a.yaml": THING, ...files }, { inputs: INPUTS });
    expect(plain[0].metadata.labels).toEqual({ version: "1.10", live: "true" });
    expect(plain[0].spec).toMatchObject({
      port: 8080,
      word: "no",
      tricky: TRICKY,
      script: "echo ${HOME} $${HOME} ${inputs.port} 012345678901\n",
      env: [{ name: "ID", value: "012345678901" }],
      dbPort: 5432,
      url: "pg://u:hunter22@db",
    });
    expect(stringifyJson(reveal(bodies))).toContain('"big":9007199254740993');
    expect(shown[0].spec).toMatchObject({ port: 8080, dbPort: "(secret)", url: "(secret)" });
  });

  test("a generated manifest is loaded, and hidden if it is secret", async () => {
    const generated = { "made.yaml": markSecret(`${head("ConfigMap")}data: {token: abc}`) };
    const { plain, shown } = await load({ "module/README.md": "" }, { generated });
    expect([plain[0].data, shown[0].data, shown[0].metadata.name]).toEqual([{ token: "abc" }, "(secret)", "a"]);
  });

  test("validate needs no cluster and no known input, and finds duplicates", async () => {
    const rig = await adapterRig(kubectl, {
      "module/a.yaml": `${head("Pod", '"a-${inputs.x}"')}---\n${head("Secret")}stringData: \${inputs.x}`,
      "twice/a.yaml": head("Pod"),
      "twice/b.yaml": head("Pod"),
    });
    await (await rig.session({ inputs: { x: new Unknown() } })).validate();
    await expect((await rig.session({ source: "twice" })).validate()).rejects.toThrow("Pod/a is defined twice");
    expect(rig.commands).toEqual([]);
  });
});

describe("a kustomization", () => {
  const files = {
    "base/kustomization.yaml": "resources: [web.yaml]\nconfigMapGenerator: [{name: c, files: [app.conf]}]",
    "base/app.conf": "x",
    "base/web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers: [{name: web, image: web, envFrom: [{secretRef: {name: s}}], args: ["\${inputs.arg}"]}]
`,
    "unrelated/a.yaml": "${inputs.unrelated}",
    "module/kustomization.yaml": `resources: [../base]
images: [{name: web, newTag: "\${inputs.tag}"}]
secretGenerator:
  - name: s
    literals: ["PASSWORD=\${inputs.password}"]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/replicas, value: "\${inputs.replicas}"}
generatorOptions: {labels: {a: b}}
`,
  };
  const inputs = { arg: 1, tag: new Numeral("1.10"), replicas: 3, password: markSecret("one") };

  test("takes inputs before it is built, so a new secret gives a new name", async () => {
    const { plain, job } = await load(files, { inputs });
    const [web, secret] = ["Deployment", "Secret"].map((kind) => plain.find((object) => object.kind === kind));
    expect(web.spec.replicas).toBe(3);
    expect(web.spec.template.spec.containers[0]).toMatchObject({ image: "web:1.10", args: ["1"] });
    expect(atob(secret.data.PASSWORD)).toBe("one");
    expect(readdirSync(job.work.privateDir)).toEqual([]);

    const again = await load(files, { inputs: { ...inputs, password: markSecret("two") } });
    expect(again.plain.find(({ kind }) => kind === "Secret").metadata.name).not.toBe(secret.metadata.name);
  });

  test("is built with placeholders for unknown inputs, unless they change a name or select a patch", async () => {
    const [later, x] = ["(known after apply)", new Unknown(["dev/net.x"])];
    const { shown } = await load(files, { inputs: { ...inputs, tag: x, replicas: x } });
    const { spec } = shown.find(({ kind }) => kind === "Deployment");
    expect(spec).toMatchObject({
      replicas: later,
      template: { spec: { containers: [{ image: later, args: ["1"] }] } },
    });

    const unknown = { inputs: { ...inputs, password: x } };
    expect((await load(files, unknown)).deferral?.reason).toContain("the generated Secret s ends in a hash");
    const edited = (from: string, to: string) => ({
      ...files,
      "module/kustomization.yaml": files["module/kustomization.yaml"].replace(from, to),
    });
    const unhashed = await load(edited("labels: {a: b}", "disableNameSuffixHash: true"), unknown);
    expect(unhashed.shown.find(({ kind }) => kind === "Secret").data).toEqual({ PASSWORD: later });
    const selecting = edited("{kind: Deployment}", '{name: "${inputs.tag}"}');
    expect((await load(selecting, { inputs: { ...inputs, tag: x } })).deferral?.reason).toContain("shows in no field");
    const mistaken = load(edited("inputs.password", "inputs.password.user"), { inputs: { ...inputs, tag: x } });
    await expect(mistaken).rejects.toThrow("inputs.password.user has no value");
    const naming = (file: string) => load(edited("../base]", `../base, "${file}"]`), { inputs: { ...inputs, tag: x } });
    await expect(naming("gone.yaml")).rejects.toThrow(/gone.yaml.*no such/);
    expect((await naming("${inputs.tag}.yaml")).deferral?.reason).toContain("can't be rendered with placeholders");
  });

  test("counts its bases' files and inputs, with no process", async () => {
    const rig = await adapterRig(kubectl, files);
    const { module } = (await rig.job()).stack;
    const { source } = await rig.driver.source.files(module, sketch());
    expect(source.map((file) => relative(rig.root, file))).toEqual([
      "base/app.conf",
      "base/kustomization.yaml",
      "base/web.yaml",
      "module/kustomization.yaml",
    ]);
    expect([...(await rig.driver.source.describe(module)).inputs!.keys()].sort()).toEqual(Object.keys(inputs).sort());
    expect(rig.commands).toEqual([]);
    expect(existsSync(join(rig.root, "stackctl.state"))).toBe(false);
  });

  test("refuses an input that it would garble", async () => {
    await expect(load(files, { inputs: { ...inputs, arg: "a\u0085b" } })).rejects.toThrow("control character");
  });

  test("fails with kustomize's own message", async () => {
    await expect(load({ "module/kustomization.yaml": "resources: [gone.yaml]" })).rejects.toThrow(/gone.yaml.*no such/);
  });
});

describe("arguments", () => {
  test.each([
    ["app=web", true],
    ["app==web,tier", false],
    ["app!=web", false],
    ["tier!=db,!tier", true],
    ["app in (db, web),app notin (db)", true],
  ])("the selector %s gives %s", (selector, expected) => {
    expect(parseArguments(["-l", selector]).selects!({ metadata: { labels: { app: "web" } } })).toBe(expected);
  });

  test.each(["--context=prod", "--prune", "-v=9", "--selector="])("%s is refused", (flag) => {
    expect(() => parseArguments([flag])).toThrow(Failure);
  });
});
