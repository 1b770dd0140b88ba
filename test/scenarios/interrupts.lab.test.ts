import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { expect, test } from "vitest";
import { isRunning } from "../../src/host/machine.ts";
import { chain } from "../support/chain.ts";
import { BIN, NODE } from "../support/cli.ts";
import { APPLY, followHints, ID, isTofu, type Ordeal, ordeal, STATE_KEY, until } from "../support/ordeal.ts";

/** Runs a command on a terminal, closes that when its own input ends, and exits as the command does. */
const TERMINAL = `
import os, pty, select, sys
pid, terminal = pty.fork()
if pid == 0: os.execvp(sys.argv[1], sys.argv[1:])
while 0 not in select.select([0, terminal], [], [])[0]: os.write(1, os.read(terminal, 4096))
os.close(terminal)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`;

/** Starts an apply that stops halfway, in a process group of its own as a shell would. */
async function halfApplied(trial: Ordeal, wrapper: string[] = []) {
  const [program, ...args] = [...wrapper, NODE, BIN, ...APPLY];
  const { root: cwd, env } = trial.cli;
  trial.hold();
  const run = execa(program!, args, { cwd, env, extendEnv: false, detached: true, reject: false, all: true });
  let printed = "";
  run.all.on("data", (text) => (printed += text));
  const early = run.then(({ all }) => Promise.reject(new Error(`it ended too soon:\n${all}`)));
  const tool = await Promise.race([trial.midway(), early]);
  return {
    run,
    tool,
    ctrlC: () => process.kill(-run.pid!, "SIGINT"),
    says: (text: string) => until(() => printed.includes(text)),
  };
}

async function expectSaved(trial: Ordeal, outcome: string) {
  expect(await trial.resources()).toEqual(["first", "second (tainted)"]);
  expect(await trial.locks()).toEqual([]);
  expect(await trial.ledger.receipt(ID)).toMatchObject({ outcome, complete: false });
}

/** Keeps the tool's writes of state waiting, so that it can't end. */
function holdState({ proxy, mark }: Ordeal) {
  proxy.meddle = async (call) => {
    if (!isTofu(call) || call.method !== "PUT" || !call.url.includes(STATE_KEY)) return undefined;
    writeFileSync(mark("saving"), "");
    await until(() => proxy.meddle === undefined);
    return undefined;
  };
}

test("S2: Ctrl-C saves what was created, starts no dependent, and leaves no lock", async () => {
  const trial = await ordeal({ settings: "  later: {source: modules/net, depends_on: [net]}\n" });
  const { run, ctrlC } = await halfApplied(trial);
  ctrlC();
  const { exitCode, all } = await run;
  expect(exitCode, all).toBe(130);
  expect(all).toMatch(/dev\/later +.*cancelled/);
  await expectSaved(trial, "cancelled");
  expect(await trial.ledger.ids()).toEqual([ID]);
});

test("S2: so does SIGTERM, also to the whole group", async () => {
  const trial = await ordeal({ lock: "s3" });
  const { run } = await halfApplied(trial);
  process.kill(-run.pid!, "SIGTERM");
  expect((await run).exitCode).toBe(143);
  await expectSaved(trial, "cancelled");
});

test("S2: so does a closed terminal", async () => {
  const trial = await ordeal({ lock: "s3" });
  const { run } = await halfApplied(trial, ["python3", "-c", TERMINAL]);
  run.stdin.end();
  expect((await run).exitCode).toBe(143);
  await expectSaved(trial, "cancelled");
});

test("S2: so does a reader that leaves, and a first Ctrl-C after that kills nothing", async () => {
  const trial = await ordeal();
  const pipeline = `{ "$@" 2>&1 & echo $! > "$MARKS/ours"; wait $!; echo $? > "$MARKS/exit"; } | grep -q held`;
  holdState(trial);
  const { run } = await halfApplied(trial, ["sh", "-c", pipeline, "sh"]);
  await until(() => existsSync(trial.mark("saving")));
  await sleep(500); // Past the moment in which a signal counts as an echo.
  process.kill(Number(readFileSync(trial.mark("ours"), "utf8")), "SIGINT");
  await sleep(500);
  trial.proxy.meddle = undefined;
  await run;
  expect(readFileSync(trial.mark("exit"), "utf8")).toBe("143\n");
  await expectSaved(trial, "cancelled");
});

test("a second Ctrl-C kills the tool, and says how to clear the lock that the next apply names", async () => {
  const trial = await ordeal();
  const { run, tool, ctrlC, says } = await halfApplied(trial);
  holdState(trial);
  ctrlC();
  await says("A second Ctrl-C");
  await sleep(500); // Past the moment in which a signal counts as an echo.
  ctrlC();
  const { exitCode, all } = await run;
  trial.proxy.meddle = undefined;
  expect([exitCode, isRunning(tool)]).toEqual([130, false]);
  expect(all).toMatch(/may be left locked.*\n +stackctl unlock dev\/net\n/);

  const refused = await trial.cli.json(APPLY);
  expect(refused.codes).toEqual(["locked"]);
  await followHints(trial.cli, refused.diagnostics);
  expect(await trial.locks()).toEqual([]);
});

test("S3: after kill -9 the tool finishes, unlock waits for it, and the next run names the holder", async () => {
  const trial = await ordeal();
  const { cli } = trial;
  const { run, tool } = await halfApplied(trial);
  run.kill("SIGKILL");
  await run;
  expect((await cli.json(["unlock", ID])).codes).toEqual(["still-running"]);
  expect(await trial.locks()).toEqual(["stackctl", "tofu"]);

  trial.release();
  await until(() => !isRunning(tool));
  expect(await trial.resources()).toEqual(["first", "second"]);
  const refused = await cli.json(APPLY);
  expect(refused.diagnostics).toMatchObject([
    { code: "locked", message: expect.stringContaining(`process ${run.pid}`) },
  ]);
  expect(existsSync(join(cli.root, ".stackctl/private/dev.net"))).toBe(false);

  await followHints(cli, refused.diagnostics);
  expect((await cli.ok(APPLY)).statuses).toEqual({ [ID]: "unchanged" });
  expect(trial.created()).toEqual(["first", "second"]);
  const outcomes: string[] = [];
  for await (const { outcome } of trial.ledger.history(ID)) outcomes.push(outcome);
  expect(outcomes).toEqual(["unchanged", "started"]);
});

/** However slow the machine, the timeout must fall inside the apply: so its timer runs out when a file appears. */
const HASTEN = `
const { existsSync } = require("node:fs");
const real = setTimeout;
globalThis.setTimeout = (then, delay, ...rest) => {
  if (delay !== 7 * 3600e3) return real(then, delay, ...rest);
  const poll = setInterval(() => existsSync(process.env.MARKS + "/reached") && (clearInterval(poll), then()), 100);
  return poll;
};
`;

test("a timeout is as gentle as Ctrl-C, and fails the stack", async () => {
  const trial = await ordeal({ lock: "s3", settings: "    timeout: 7h\n" });
  trial.cli.write({ "hasten.cjs": HASTEN });
  trial.hold();
  const timedOut = await trial.cli.json(APPLY, { env: { NODE_OPTIONS: "--require ./hasten.cjs" } });
  expect(timedOut).toMatchObject({ exit_code: 1, statuses: { [ID]: "failed" } });
  expect(timedOut.diagnostics[0]).toMatchObject({ code: "timeout", file: "live/dev/env.yaml", line: 4 });
  await expectSaved(trial, "failed");
});

test("an answer that could not be written is a failure, and no crash", async () => {
  const { root: cwd, env } = chain();
  const readOnly = ["-c", '"$@" 1< stackctl.yaml', "sh", NODE, BIN, "list"];
  const { exitCode, stderr } = await execa("sh", readOnly, { cwd, env, extendEnv: false, reject: false });
  expect([exitCode, stderr]).toEqual([1, "stackctl: its output could not be written (EBADF)"]);
});
