import { join } from "node:path";
import { create } from "tar";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { parseChartAddress } from "../../../src/adapters/helm/address.ts";
import { readChart } from "../../../src/adapters/helm/chart.ts";
import { readTree } from "../../../src/adapters/helm/dependencies.ts";
import { valueNames } from "../../../src/adapters/helm/value-names.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";
import { chart } from "./charts.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;

test.each([
  [
    "oci://example.com/charts/web?version=1.2.3+b",
    { repository: "oci://example.com/charts", name: "web", version: "1.2.3+b" },
  ],
  [`oci://example.com/web@${DIGEST}`, { repository: "oci://example.com", name: `web@${DIGEST}`, version: "" }],
  [
    "https://example.com/a/b//web?version=>=1.2, <2",
    { repository: "https://example.com/a/b", name: "web", version: ">=1.2, <2" },
  ],
  ["https://example.com/web.tgz//web", undefined],
  ["git::https://example.com/charts.git//web?ref=v1", undefined],
])("the source %s", (source, address) => expect(parseChartAddress(source)).toEqual(address));

test.each([
  ["oci://example.com/charts/web", "names no version"],
  ["oci://example.com/charts/web:1.2.3", "chart name"],
  ["https://example.com/charts/web?version=1.0.0", "names no chart"],
  ["https://example.com//--help?version=1.0.0", "chart name"],
  ["https://example.com//web?version=latest", "version that is not valid"],
  ["http://example.com//web?version=1.0.0", "not an https address"],
  ["https://me:hunter2@example.com//web?version=1.0.0", /^(?!.*hunter2).*holds a login/],
])("the source %s is refused", (source, message) => expect(() => parseChartAddress(source)).toThrow(message));

test("a chart is read as Helm loads it: without what it ignores, and with its archives open", async () => {
  const more = {
    ".helmignore": "# notes\n*.md\nci/\n/top.txt\n",
    "a/b.md": "",
    "ci/x.yaml": "",
    "top.txt": "",
    "a/top.txt": "",
    "a/ci": "",
  };
  const root = writeFiles(tempDir(), {
    ...chart("web", { ".hidden": "" }, { ...more, "charts/.keep": "" }),
    ...chart("db", {}, { "read.md": "" }),
  });
  create({ cwd: root, gzip: true, sync: true, file: join(root, "web/charts/db-1.0.0.tgz") }, ["db"]);
  const names = [...(await readChart(join(root, "web"))).keys()];
  expect(names.sort()).toEqual([
    "Chart.yaml",
    "a/ci",
    "a/top.txt",
    "charts/.keep",
    "charts/db-1.0.0/Chart.yaml",
    "charts/db-1.0.0/read.md",
  ]);
});

const REPOSITORY = "https://example.com/charts";
const db = (version: string, repository = REPOSITORY) => ({ name: "db", version, repository });
const lock = (version: string) => ({ "Chart.lock": stringify({ dependencies: [db(version)] }) });

function tree(dependency: object, more: Record<string, string> = {}, others: Record<string, string> = {}) {
  const root = writeFiles(tempDir(), { ...chart("web", {}, more, { dependencies: [dependency] }), ...others });
  return readTree(join(root, "web"), { tree: root, projectRoot: root, isPackaged: false, original: (path) => path });
}

test("a subchart in charts/ is used only while it is the locked version", async () => {
  const vendored = chart("web/charts/db", {});
  expect(await tree(db("^1.0"), lock("1.0.0"), vendored)).toMatchObject({ isComplete: true, remote: [] });
  const moved = await tree(db("^1.0"), lock("1.1.0"), vendored);
  expect([moved.remote, moved.files.has("charts/db/Chart.yaml")]).toEqual([[db("1.1.0")], false]);
  expect((await tree(db("1.10"))).remote).toEqual([db("1.10")]);
});

test.each([
  ["a lock that Chart.yaml has left behind", db("^2.0"), lock("1.0.0"), {}, "is not in Chart.lock"],
  ["a folder outside the repository", db("1.0.0", "file://../.."), {}, {}, "no folder of the repository"],
  ["a folder with another version", db("2.0.0", "file://../db"), {}, chart("db", {}), "holds db 1.0.0"],
  ["a circle", db("1.0.0", "file://."), {}, {}, "depends on it in turn"],
  ["a subchart that is nowhere", db("1.0.0", ""), {}, {}, "has no repository"],
])("%s is an error at the dependency's line", async (_, dependency, more, others, message) => {
  const { diagnostics } = await tree(dependency, more, others).catch((thrown) => thrown);
  expect(diagnostics).toMatchObject([
    { code: "bad-dependency", message: expect.stringContaining(message), at: { file: "web/Chart.yaml", line: 5 } },
  ]);
});

const namesIn = async (template: string, more = {}, metadata = {}) =>
  valueNames(await readChart(join(writeFiles(tempDir(), chart("web", { a: template }, more, metadata)), "web")));

test("a chart takes each value that its defaults, schema, dependencies or templates mention", async () => {
  const more = {
    "values.yaml": "\ufeffimage:\r\n  tag: x\r\n# optional: 1\r\n",
    "values.schema.json": '\ufeff{"properties": {"typed": {}}}',
  };
  const dependencies = [{ ...db("1.0.0"), alias: "store", condition: "features.store" }];
  const names = await namesIn('{{ $.Values.used.deep }} {{ index .Values "with-dash" }}', more, { dependencies });
  expect([...names!].sort()).toEqual([
    "features",
    "global",
    "image",
    "optional",
    "store",
    "typed",
    "used",
    "with-dash",
  ]);
});

test("a chart takes the values that a helper reads from its argument", async () => {
  const helper = { "templates/_helpers.tpl": '{{ define "address" }}{{ .host }}{{ end }}' };
  expect(await namesIn('{{ include "address" .Values }}', helper)).toContain("host");
  expect(await namesIn('{{ include "address" .Values.db }}', helper)).not.toContain("host");
});

test.each([
  "{{ toYaml .Values }}",
  '{{ toYaml (omit .Values "global") }}',
  "{{- range $k, $v := .Values }}",
  "{{ with .Values -}}",
  "{{ $v := .Values }}",
  "{{ .Values | toJson }}",
  "{{ index .Values $name }}",
])("a chart with %s takes any value", async (template) => expect(await namesIn(template)).toBeUndefined());
