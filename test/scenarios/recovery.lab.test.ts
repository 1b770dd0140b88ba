import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { apply } from "../../src/engine/operations/apply.ts";
import { select } from "../../src/engine/select/select.ts";
import { Ledger } from "../../src/state/ledger.ts";
import { openStore } from "../../src/state/registry.ts";
import { callerIn, problemOf } from "../support/backend.ts";
import { chain } from "../support/chain.ts";
import { openProject } from "../support/context.ts";
import { type Call, forward, s3Error } from "../support/http.ts";
import { tempDir } from "../support/lab.ts";
import { APPLY, followHints, ID, isTofu, type Ordeal, ordeal, STATE_KEY, until } from "../support/ordeal.ts";

const BOTH = ["first", "second"];
const DENIED = s3Error(403, "AccessDenied");
const RESCUE_FILE = `stackctl.state/_rescue/${ID}.state`;
const isWrite = ({ method }: Call) => method === "PUT" || method === "DELETE";

/** Applies, with these requests refused from halfway on. */
async function applyRefusing(trial: Ordeal, refused: (call: Call) => boolean, cli = trial.cli) {
  trial.hold();
  const run = cli.json(APPLY);
  await Promise.race([trial.midway(), run]);
  trial.proxy.meddle = (call) => (refused(call) ? DENIED : undefined);
  trial.release();
  return run.finally(() => (trial.proxy.meddle = undefined));
}

test("S4: state that the bucket refused outlives .stackctl/, and stops its stack until it is pushed", async () => {
  const trial = await ordeal({ lock: "s3" });
  const cli = trial.checkout(join(tempDir(), "Zoë's infra"));
  cli.commit();
  const failed = await applyRefusing(trial, isWrite, cli);
  expect(failed).toMatchObject({ exit_code: 1, codes: ["receipt-not-saved", "lock-left", "state-not-saved"] });
  expect(failed.diagnostics[2].message).toContain(`${RESCUE_FILE}, and nowhere else`);
  expect(cli.git("status", "--porcelain")).toBe("");

  rmSync(join(cli.root, ".stackctl"), { recursive: true });
  const refused = await cli.json("plan");
  expect(refused).toMatchObject({ exit_code: 1, codes: ["state-not-saved"] });
  await followHints(cli, refused.diagnostics);
  expect(cli.exists(RESCUE_FILE)).toBe(false);
  expect((await cli.ok(APPLY)).statuses).toEqual({ [ID]: "unchanged" });
  expect([trial.created(), await trial.resources(), await trial.locks()]).toEqual([BOTH, BOTH, []]);
});

test("S4: where the rescue file could be uploaded, another checkout is stopped too, and can push it", async () => {
  const trial = await ordeal();
  const failed = await applyRefusing(trial, (call) => isWrite(call) && call.url.includes(STATE_KEY));
  const copy = trial.ledger.rescueKey(ID);
  expect(failed.diagnostics).toMatchObject([{ code: "state-not-saved", message: expect.stringContaining(copy) }]);

  const other = trial.checkout();
  other.edit("live/dev/env.yaml", "net:", "renamed:");
  expect((await other.json(["state", "move", ID, "dev/renamed"])).codes).toEqual(["state-not-saved"]);
  other.edit("live/dev/env.yaml", "renamed:", "net:");
  const refused = await other.json(APPLY);
  expect(refused).toMatchObject({ exit_code: 1, codes: ["state-not-saved"] });
  await followHints(other, refused.diagnostics);
  expect(await trial.store.read(copy)).toBeUndefined();

  expect((await trial.cli.ok(APPLY)).statuses).toEqual({ [ID]: "unchanged" });
  expect([trial.created(), trial.cli.exists(RESCUE_FILE)]).toEqual([BOTH, false]);
});

test("a destroy whose receipt was refused is settled by the next, though nothing is left to destroy", async () => {
  const trial = await ordeal({ lock: "s3" });
  const { cli, proxy, ledger } = trial;
  await cli.ok(APPLY);
  proxy.meddle = (call) => (isWrite(call) && call.url.includes("/history/") ? DENIED : undefined);
  expect((await cli.json(["destroy", ID, "--yes"])).codes).toEqual(["receipt-not-saved"]);
  proxy.meddle = undefined;
  await cli.ok(["destroy", ID, "--yes"]);
  expect(await ledger.receipt(ID)).toMatchObject({ outcome: "destroyed", complete: true });

  await trial.store.write(`shop/_stackctl/locks/${ID}.json`, "half a reco");
  expect((await cli.ok(["unlock", ID])).stack(ID).cleared).toHaveLength(1);
  expect(await trial.locks()).toEqual([]);
});

test("unlock knows the id of a stack that was moved or forgotten, and no other", async () => {
  const { cli } = await ordeal({ lock: "s3" });
  await cli.ok(APPLY);
  cli.edit("live/dev/env.yaml", "net:", "renamed:");
  await cli.ok(["state", "move", ID, "dev/renamed"]);
  cli.edit("live/dev/env.yaml", "renamed:", "other:");
  await cli.ok(["state", "forget", "dev/renamed"]);

  for (const id of [ID, "dev/renamed"]) expect((await cli.ok(["unlock", id])).stack(id).cleared).toEqual([]);
  expect((await cli.json(["unlock", "dev/never"])).codes).toEqual(["no-match"]);
});

test("--lock-timeout waits for the holder, and then applies what its dependencies output by then", async () => {
  const cli = chain();
  await cli.ok("apply net --yes");
  const store = openStore({ kind: "local", dir: join(cli.root, "stackctl.state") }, callerIn(cli.env), cli.env);
  const ledger = new Ledger(store, "shop");
  const since = "2026-01-01T00:00:00Z";
  await ledger.lock("dev/db", { version: 1, id: "theirs", who: "ci@elsewhere", pid: 7, operation: "apply", since });
  expect((await cli.json("apply db --yes --lock-timeout 1s")).codes).toEqual(["locked"]);

  const waiting = cli.run("apply db --yes --lock-timeout 10m");
  let printed = "";
  waiting.all.on("data", (text) => (printed += text));
  try {
    await until(() => printed.includes("waiting for the lock of ci@elsewhere"));
    cli.edit("live/dev/env.yaml", "10.0.0.0", "10.9.0.0");
    await cli.ok("apply net --yes");
  } finally {
    await ledger.unlock("dev/db");
  }
  expect((await waiting).exitCode, printed).toBe(0);
  expect(cli.read("stackctl.state/shop/dev/db/terraform.tfstate")).toContain("10.9.0.0");
});

test("a dependent that was applied while the question stood stops a destroy", async () => {
  const cli = chain();
  await cli.ok("apply net --yes");
  const context = await openProject(cli.root, { access: "write" });
  const selection = await select(context, { selectors: ["dev/net"] });
  const confirm = () => cli.ok("apply db --yes").then(() => true);
  const destroy = apply(selection, { emit: () => {}, confirm }, { mode: "destroy" });
  expect(await problemOf(destroy)).toMatchObject({ code: "has-dependents" });
});

describe("one message names the cause and the fix of", () => {
  const noKeys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  test.each([
    ["a missing tool", { PATH: "/nonexistent" }, "missing-tool", /tofu was not found on PATH/, /opentofu\.org/],
    ["missing credentials", noKeys, "aws-no-credentials", /no AWS credentials/, /AWS_PROFILE/],
    ["a dead endpoint", { AWS_ENDPOINT_URL: "http://127.0.0.1:1" }, "aws-unreachable", /127\.0\.0\.1:1/, /endpoint/],
    ["a denied bucket", {}, "aws-denied", /s3:ListBucket on s3:\/\/state-/, /grant it s3:ListBucket/],
  ])("%s", async (_, env, code, cause, fix) => {
    const { cli, proxy } = await ordeal({ lock: "s3" });
    if (code === "aws-denied") proxy.meddle = () => DENIED;
    const { exit_code, diagnostics } = await cli.json("plan", { env });
    expect(exit_code).toBe(1);
    expect(diagnostics).toMatchObject([
      { code, message: expect.stringMatching(cause), hint: expect.stringMatching(fix) },
    ]);
  });
});

test("apply acts as role and plan as plan_role, and another environment is read through its read_role", async () => {
  const { cli, proxy, endpoint } = await ordeal({ lock: "s3" });
  const aws = (name: string) => `aws: {account: "123456789012", role: ${name}-deploy, plan_role: ${name}-plan}\n`;
  cli.write({
    "live/dev/env.yaml": `${aws("dev")}state: {read_role: dev-reader}\n${cli.read("live/dev/env.yaml")}`,
    "live/edge/env.yaml": `${aws("edge")}stacks:\n  cdn:\n    source: modules/cdn\n    inputs:\n      id: \${outputs["dev/net"].id}\n`,
    "modules/cdn/main.tf": 'variable "id" {}\noutput "id" { value = var.id }\n',
  });
  const roles = new Map<string, string>();
  const seen = new Set<string>();
  proxy.meddle = async (call) => {
    const reply = await forward(call, endpoint);
    const role = new URLSearchParams(String(call.body)).get("RoleArn")?.split("/")[1];
    if (role) roles.set(/<AccessKeyId>(\w+)/.exec(String(reply.body))![1]!, role);
    const [, environment] = /\/(dev|edge)\//.exec(call.url) ?? [];
    const actor = roles.get(/Credential=(\w+)/.exec(call.headers.authorization ?? "")?.[1] ?? "");
    if (environment) seen.add(`${isTofu(call) ? "tofu" : "stackctl"} in ${environment} as ${actor}`);
    return reply;
  };
  await cli.ok("apply dev --yes");
  expect([...seen].sort()).toEqual(["stackctl in dev as dev-deploy", "tofu in dev as dev-deploy"]);
  seen.clear();
  expect((await cli.ok("plan edge")).statuses).toEqual({ "edge/cdn": "planned" });
  expect([...seen].sort()).toEqual([
    "stackctl in dev as dev-reader",
    "stackctl in edge as edge-plan",
    "tofu in edge as edge-plan",
  ]);
});
