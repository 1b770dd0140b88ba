import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { create } from "tar";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { HELM_3 } from "../../../lab/environment.ts";
import { helm } from "../../../src/adapters/helm/index.ts";
import { Unknown } from "../../../src/core/values.ts";
import { serve } from "../../support/http.ts";
import { adapterRig, sketch } from "../../support/job.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { chart, configMap } from "./charts.ts";

const digestOf = (bytes: Buffer) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const LOGIN = btoa("robot:token");

/** The chart `db` in two versions, as a repository under `/charts` and as a registry, both behind a login. */
async function library() {
  const routes = new Map<string, { body: Buffer; type?: string }>();
  let digest = "";
  const entries = ["1.0.0", "1.1.0"].map((version) => {
    const cwd = writeFiles(tempDir(), chart("db", { map: configMap("db", `version: ${version}`) }, {}, { version }));
    create({ cwd, gzip: true, sync: true, file: join(cwd, "db.tgz") }, ["db"]);
    const blob = (mediaType: string, body: Buffer) => {
      routes.set(`/v2/charts/db/blobs/${digestOf(body)}`, { body });
      return { mediaType, digest: digestOf(body), size: body.length };
    };
    const [archive, metadata] = [readFileSync(join(cwd, "db.tgz")), { apiVersion: "v2", name: "db", version }];
    const type = "application/vnd.oci.image.manifest.v1+json";
    const config = blob("application/vnd.cncf.helm.config.v1+json", Buffer.from(JSON.stringify(metadata)));
    const layers = [blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)];
    const body = Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: type, config, layers }));
    for (const name of [version, digestOf(body)]) routes.set(`/v2/charts/db/manifests/${name}`, { body, type });
    routes.set(`/charts/db-${version}.tgz`, { body: archive });
    digest = digestOf(body);
    return { ...metadata, urls: [`db-${version}.tgz`] };
  });
  routes.set("/v2/charts/db/tags/list", { body: Buffer.from('{"tags": ["1.0.0", "1.1.0"]}') });
  routes.set("/charts/index.yaml", { body: Buffer.from(stringify({ apiVersion: "v1", entries: { db: entries } })) });
  const server = await serve(({ url, headers }) => {
    if (headers.authorization !== `Basic ${LOGIN}`) return { status: 401, headers: { "www-authenticate": "Basic" } };
    const { body, type = "application/octet-stream" } = routes.get(url) ?? {};
    if (!body) return { status: 404 };
    return {
      body,
      headers: { "content-type": type, "content-length": `${body.length}`, "docker-content-digest": digestOf(body) },
    };
  });
  const { host } = new URL(server.url);
  const home = writeFiles(tempDir(), {
    "registry/config.json": JSON.stringify({ auths: { [host]: { auth: LOGIN } } }),
    "repositories.yaml": stringify({
      repositories: [{ name: "ours", url: `${server.url}/charts`, username: "robot", password: "token" }],
    }),
  });
  return {
    server,
    digest,
    repository: `${server.url}/charts`,
    registry: `oci://${host}/charts`,
    loggedIn: { HELM_CONFIG_HOME: home },
  };
}

describe.each([
  [3, { PATH: HELM_3 + delimiter + labEnv().PATH }],
  [4, {}],
])("with Helm %i", (_, path) => {
  test("charts are downloaded with the user's logins, and an exact version only once", async () => {
    const { server, digest, repository, registry, loggedIn } = await library();
    const rig = await adapterRig(helm, {}, { env: labEnv({ ...path, ...loggedIn }) });
    const versionAt = async (source: string, { driver } = rig) => {
      const { dir, revision } = await driver.source.fetch!(source)!;
      return [/version: (.*)/.exec(readFileSync(join(dir, "Chart.yaml"), "utf8"))?.[1], revision];
    };
    expect(await versionAt(`${registry}/db?version=~1.0`)).toEqual(["1.0.0", "1.0.0"]);
    expect(await versionAt(`${registry}/db@${digest}`)).toEqual(["1.1.0", undefined]);
    expect(await versionAt(`${repository}//db?version=^1.0`)).toEqual(["1.1.0", "1.1.0"]);
    const asked = server.calls.length;
    expect(await versionAt(`${repository}//db?version=1.1.0`)).toEqual(["1.1.0", undefined]);
    expect(server.calls).toHaveLength(asked);

    const codeOf = (thrown: any) => thrown.diagnostics[0].code;
    expect(await versionAt(`${registry}/db?version=2.0.0`).catch(codeOf)).toBe("source-not-found");
    const stranger = await adapterRig(helm, {}, { env: labEnv(path) });
    expect(await versionAt(`${repository}//db?version=1.0.0`, stranger).catch(codeOf)).toBe("source-denied");
  });

  test("a value that a schema refuses is an error at its line, in a subchart too", async () => {
    const schema = JSON.stringify({ properties: { port: { type: "integer" }, size: { type: "integer" } } });
    const files = {
      ...chart(
        "module",
        {},
        { "values.schema.json": schema },
        { dependencies: [{ name: "sub", repository: "file://../sub", version: "1.0.0" }] },
      ),
      ...chart("sub", {}, { "values.schema.json": schema }),
      "values/dev.yaml": "sub:\n  port: 80\n  size: large\n",
    };
    const rig = await adapterRig(helm, files, { env: labEnv(path) });
    const positionOf = (at: readonly string[]) => ({ file: at.join("."), line: 1, column: 1 });
    const session = await rig.session({
      inputs: { port: "http", size: new Unknown() },
      settings: { values_files: ["values/dev.yaml"] },
      positionOf,
    });
    const { diagnostics } = await session.validate().catch((thrown) => thrown);
    expect(diagnostics.map(({ code, at }) => `${code} ${at.file}:${at.line}`)).toEqual([
      "refused-value inputs.port:1",
      "refused-value values/dev.yaml:3",
    ]);
  });
});

test("dependencies come from the lock and from today's files, and bring the CRDs of enabled subcharts only", async () => {
  const { repository, loggedIn } = await library();
  const crd = (name: string) => ({
    "crds/crd.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ${name}}}`,
  });
  const local = (name: string) => ({
    name,
    repository: `file://../${name}`,
    version: "1.0.0",
    condition: `${name}.enabled`,
  });
  const dependencies = [{ name: "db", repository, version: "^1.0" }, local("used"), local("spare")];
  const files = {
    ...chart(
      "module",
      {},
      { "Chart.lock": stringify({ dependencies: [{ name: "db", repository, version: "1.0.0" }] }) },
      { dependencies },
    ),
    ...chart("module/charts/used", { map: configMap("used", "text: stale") }),
    ...chart("used", { map: configMap("used", "text: fresh") }, crd("used.example.com")),
    ...chart("spare", {}, crd("spare.example.com")),
  };
  const rig = await adapterRig(helm, files, { env: labEnv(loggedIn) });
  const unknownTarget = { keys: ["context"], waitsFor: [] };
  const { changes }: any = await (await rig.session({ inputs: { spare: { enabled: false } }, unknownTarget })).plan(
    "normal",
  );
  expect(changes.slice(1).map(({ address, after }) => [address, after.data])).toEqual([
    ["CustomResourceDefinition.apiextensions.k8s.io/used.example.com", undefined],
    ["ConfigMap/default/db", { version: "1.0.0" }],
    ["ConfigMap/default/used", { text: "fresh" }],
  ]);
  const open = await rig.session({ inputs: { spare: new Unknown(["dev/db.values"]) }, unknownTarget });
  expect(await open.plan("normal")).toMatchObject({ kind: "deferred", waitsFor: ["dev/db.values"] });
  const module = { dir: join(rig.root, "module"), tree: rig.root, generated: {} };
  expect((await rig.driver.source.files(module, sketch())).source).toContain(join(rig.root, "used/templates/map.yaml"));
  expect(await rig.driver.source.revisions?.(module, sketch())).toEqual({});
});
