import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { makeCertificate } from "../../lab/azure/certificate.ts";
import { type Postgres, startPostgres } from "../../lab/postgres.ts";
import { CHAIN } from "../support/chain.ts";
import { filesHolding, project, resourceChanges, type TestProject } from "../support/cli.ts";
import { cluster } from "../support/cluster.ts";
import { serve } from "../support/http.ts";
import { labEnv } from "../support/lab.ts";

const PASSWORD = "pw-marker-5519";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await startPostgres(labEnv(), PASSWORD);
});
afterAll(() => postgres.stop());

/** `net`, and with `db` a second stack that reads its outputs. Each is given the text of its `tofu` settings. */
function stacks(net: string, db?: string) {
  const second = `  db:
    source: modules/db
    inputs: {net_id: "\${outputs.net.id}", cidr: "\${outputs.net.cidr}"}
    tofu: {${db}}\n`;
  const first = `stacks:\n  net:\n    source: modules/net\n    inputs: {cidr: 10.0.0.0/16}\n    tofu: {${net}}\n`;
  return { "live/stacks.yaml": first + (db === undefined ? "" : second) };
}

const pg = (schema: string) =>
  `backend: {type: pg, config: {conn_str: '\${secret(getenv("DATABASE"))}', schema_name: ${schema}}}`;

const http = (url: string) =>
  `backend: {type: http, config: {address: ${url}, lock_address: ${url}, unlock_address: ${url}, retry_max: 0,
      username: ci, password: '\${getenv("PHRASE")}'}}`;

function shop(files: Record<string, string>, env = labEnv()) {
  const cli = project({ ...CHAIN, ...files }, { ...env, DATABASE: postgres.url, PHRASE: PASSWORD });
  const json: TestProject["json"] = async (...args) => {
    const document = await cli.json(...args);
    expect(document.text).not.toContain(PASSWORD);
    expect([...filesHolding(cli.root, PASSWORD), ...filesHolding(env.HOME!, PASSWORD)]).toEqual([]);
    return document;
  };
  const ok: TestProject["ok"] = async (...args) => {
    const document = await json(...args);
    expect(document.exit_code ?? 0, document.text).toBe(0);
    return document;
  };
  return { ...cli, json, ok };
}

/** A server for the `http` backend. `faults` changes what it does with a state that is written. */
async function stateServer() {
  const [states, locks] = [new Map<string, string>(), new Map<string, string>()];
  const faults = { refuse: false, rewrite: (state: string) => state };
  const { url } = await serve(({ method, url, headers, body }) => {
    const path = url.split("?")[0]!;
    if (headers.authorization !== `Basic ${btoa(`ci:${PASSWORD}`)}`) return { status: 401 };
    if (method === "GET") return states.has(path) ? { body: states.get(path) } : { status: 404 };
    if (method === "LOCK" && locks.has(path)) return { status: 423, body: locks.get(path) };
    if (method === "LOCK") locks.set(path, body.toString());
    else if (method === "UNLOCK") locks.delete(path);
    else if (faults.refuse) return { status: 403 };
    else states.set(path, faults.rewrite(body.toString()));
    return {};
  });
  return { url, states, locks, faults };
}

test("pg: a preview is approved and applied, each stack in its workspace, and the password is kept nowhere", async () => {
  const cli = shop(stacks(`${pg("shop")}, workspace: net`, `${pg("shop")}, workspace: db, binary: terraform`));
  const stored = () => postgres.query("select name from shop.states where data like '%terraform_data%' order by 1");
  const plan = await cli.ok("plan --out-dir plans");
  expect(resourceChanges(plan.stack("dev/db"))).toEqual(["create terraform_data.this"]);
  expect(postgres.query("select count(*) from shop.states where name != 'default'")).toBe("0");

  expect((await cli.ok("apply --plans plans")).statuses).toEqual({ "dev/net": "applied", "dev/db": "applied" });
  expect(stored()).toBe("db\nnet");
  const outputs = await cli.outputs();
  expect(outputs["dev/db"].net_id).toMatch(/^[\da-f-]{36}$/);
  expect(outputs["dev/db"].net_id).toBe(outputs["dev/net"].id);
  await cli.ok("plan --detailed-exitcode");

  const wrong = await cli.json("plan dev/net", { env: { DATABASE: postgres.url.replace(PASSWORD, `${PASSWORD}0`) } });
  expect(wrong.diagnostics).toMatchObject([
    { code: "backend-unreachable", message: expect.stringContaining("authentication failed") },
  ]);

  cli.edit("live/stacks.yaml", "workspace: db", "workspace: net");
  expect((await cli.json("apply dev/db --yes")).codes).toContain("shared-state");
  cli.edit("live/stacks.yaml", "workspace: net, binary", "workspace: db, binary");
  postgres.query("delete from shop.states where name = 'db'");
  expect((await cli.json("apply dev/db --yes")).codes).toEqual(["state-missing"]);
});

test("http: the module's own block is used once it is asked for, and drift, its lock and a rescue all work", async () => {
  const server = await stateServer();
  const at = `"${server.url}/\${var.name}"`;
  const cli = shop(
    {
      ...stacks(""),
      "modules/net/backend.tf": `variable "name" { default = "net" }
terraform {
  backend "http" {
    address        = ${at}
    lock_address   = ${at}
    unlock_address = ${at}
    username       = "ci"
    retry_max      = 0
  }
}`,
    },
    labEnv({ TF_HTTP_PASSWORD: PASSWORD }),
  );
  const refused = await cli.json("apply dev --yes");
  expect(refused.diagnostics).toMatchObject([{ code: "state-elsewhere" }]);
  expect(refused.diagnostics[0].hint).toContain("`tofu.backend: module`");

  cli.write(stacks("backend: module"));
  await cli.ok("apply dev --yes");
  expect([...server.states.keys(), ...server.locks.keys()]).toEqual(["/net"]);
  expect((await cli.ok("drift dev")).statuses).toEqual({ "dev/net": "unchanged" });

  const holder = { ID: "lock-1", Operation: "OperationTypeApply", Who: "ci@runner", Created: "2026-01-02T03:04:05Z" };
  server.locks.set("/net", JSON.stringify(holder));
  cli.edit("live/stacks.yaml", "10.0.0.0/16", "10.1.0.0/16");
  const locked = await cli.json("apply dev --yes");
  expect(locked.codes).toEqual(["locked"]);
  expect(locked.diagnostics[0].message).toContain("ci@runner");
  await cli.ok("unlock dev/net --yes");
  expect(server.locks.size).toBe(0);

  server.faults.refuse = true;
  const unsaved = await cli.json("apply dev --yes");
  expect(unsaved.codes).toContain("state-not-saved");
  server.faults.refuse = false;
  for (const [, command] of unsaved.diagnostics[0].hint.matchAll(/`stackctl ([^`]+)`/g)) {
    const { exitCode, all } = await cli.run(command);
    expect(exitCode, all).toBe(0);
  }
  expect((await cli.outputs())["dev/net"].cidr).toBe("10.1.0.0/16");
  expect((await cli.ok("apply dev --yes")).statuses).toEqual({ "dev/net": "unchanged" });
});

test("state moves from the store through http, kubernetes and pg, and back; a bad copy retires nothing", async () => {
  const [server, { env }] = await Promise.all([stateServer(), cluster(["dev"])]);
  const cli = shop(stacks(""), env);
  const local = "stackctl.state/shop/dev/net/terraform.tfstate";
  await cli.ok("apply dev --yes");
  const { id } = (await cli.outputs())["dev/net"];

  cli.write(stacks(http(`${server.url}/net`)));
  expect((await cli.json("apply dev --yes")).codes).toEqual(["state-moved"]);
  server.faults.rewrite = (state) => state.replaceAll(id, "another");
  expect((await cli.json("state move dev/net")).codes).toEqual(["state-move-failed"]);
  expect(cli.read(local)).toContain(id);
  server.states.clear();
  server.faults.rewrite = (state) => state;
  await cli.ok("state move dev/net");
  expect([cli.exists(local), server.states.get("/net")]).toEqual([false, expect.stringContaining(id)]);

  const place = `config_path: ${env.KUBECONFIG}, config_context: dev, secret_suffix: net`;
  cli.write(stacks(`backend: {type: kubernetes, config: {${place}}}`));
  await cli.ok("state move dev/net", { env: { TF_HTTP_PASSWORD: PASSWORD } });
  expect(server.states.get("/net")).not.toContain(id);
  cli.edit("live/stacks.yaml", "10.0.0.0/16", "10.1.0.0/16");
  expect(resourceChanges((await cli.ok("apply dev --yes")).stack("dev/net"))).toEqual(["update terraform_data.this"]);

  cli.write(stacks(`${pg("moved")}, workspace: blue`));
  await cli.ok("state move dev/net");
  expect(postgres.query("select data from moved.states where name = 'blue'")).toContain(id);

  cli.write(stacks("workspace: blue"));
  expect((await cli.json("state move dev/net")).diagnostics[0].hint).toContain("PG_CONN_STR");
  await cli.ok("state move dev/net", { env: { PG_CONN_STR: postgres.url } });
  expect(postgres.query("select data from moved.states where name = 'blue'")).not.toContain(id);
  expect(resourceChanges((await cli.ok("apply dev --yes")).stack("dev/net"))).toEqual(["update terraform_data.this"]);
  expect(cli.read(`${local}.d/blue/terraform.tfstate`)).toContain(id);
});

test("a workspace that runs plans remotely is refused with the reason, before anything is uploaded", async () => {
  const { cert, key, file } = makeCertificate(labEnv(), ["localhost"]);
  const entity = (type: string, attributes: object) => ({ data: { id: "ws-1", type, attributes } });
  const permissions = { "can-queue-run": true };
  const workspace = { name: "net", "execution-mode": "remote", "terraform-version": "latest", permissions };
  const answers: Record<string, object> = {
    "/.well-known/terraform.json": { "tfe.v2": "/api/v2/" },
    "/api/v2/ping": {},
    "/api/v2/organizations/acme/entitlement-set": entity("entitlement-sets", { operations: true }),
    "/api/v2/organizations/acme/workspaces/net": entity("workspaces", workspace),
  };
  const methods = new Set<string>();
  const server = createServer({ cert, key }, ({ method, url }, response) => {
    methods.add(method!);
    const answer = answers[url!.split("?")[0]!];
    response.writeHead(answer ? 200 : 404, { "content-type": "application/json", "tfp-api-version": "2.6" });
    response.end(JSON.stringify(answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const cloud = `hostname = "${host}"\norganization = "acme"\ntoken = "lab"\nworkspaces { name = "net" }`;
  const files = { ...stacks("backend: module"), "modules/net/cloud.tf": `terraform {\ncloud {\n${cloud}\n}\n}` };
  const refused = await shop(files, labEnv({ SSL_CERT_FILE: file })).json("plan dev");
  expect(refused.diagnostics).toMatchObject([{ code: "remote-execution", hint: expect.stringContaining("local") }]);
  expect([...methods]).toEqual(["GET"]);
});
