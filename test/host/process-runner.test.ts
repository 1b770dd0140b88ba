import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { PROGRAMS } from "../../src/adapters/programs.ts";
import { Cancelled } from "../../src/core/diagnostics.ts";
import { Masker } from "../../src/core/masker.ts";
import { Secret } from "../../src/core/values.ts";
import { ProcessRunner } from "../../src/host/process-runner.ts";
import { spanText } from "../support/job.ts";
import { labEnv, tempDir } from "../support/lab.ts";

function rig() {
  const dir = tempDir();
  const [interrupt, kill] = [new AbortController(), new AbortController()];
  const masker = new Masker();
  const lines: string[] = [];
  const logFile = join(dir, "stack.log");
  const runner = new ProcessRunner({
    logFile,
    masker,
    programs: PROGRAMS,
    interrupt: interrupt.signal,
    kill: kill.signal,
    onLine: (line) => lines.push(line),
  });
  const shell = (script: string, options = {}) =>
    runner.run("sh", ["-c", script], { cwd: dir, env: labEnv(), live: true, ...options });
  const printed = (line: string) => vi.waitFor(() => expect(lines).toContain(line), { timeout: 60_000 });
  return { dir, interrupt, kill, masker, lines, logFile, runner, shell, printed };
}

test("vital output still arrives, through its filter, when the log stops taking writes", async () => {
  const { shell, lines } = rig();
  const filter = { push: (text: string) => text.replace("hidden\n", ""), end: () => "end\n" };
  const script = "rm stack.log; ln -s missing/folder stack.log; echo hidden; echo shown; exit 3";
  expect(await shell(script, { filter, vitalBytes: 1024 })).toMatchObject({ exitCode: 3, tail: "shown\nend\n" });
  expect(lines).toEqual(["shown", "end"]);
});

test("a secret split across two writes reaches neither the log nor the screen, nor any other file", async () => {
  const { dir, masker, shell, lines, logFile } = rig();
  masker.add(new Secret("open-sesame"));
  const { output, tail } = await shell("printf 'is open-'; sleep 0.3; printf 'sesame\\303'; sleep 0.3; printf '\\251'");
  expect([spanText([output]), tail, lines]).toEqual(["is (secret)é\n", "is (secret)é\n", ["is (secret)é"]]);
  expect(readFileSync(logFile, "utf8")).not.toContain("open-sesame");
  expect(readdirSync(dir)).toEqual(["stack.log"]);
});

test("captured output is returned whole, and stays out of the log", async () => {
  const { shell, logFile } = rig();
  const finished = await shell("cat; echo trouble >&2; exit 3", { capture: true, input: "x".repeat(500_000) });
  expect(finished).toMatchObject({ exitCode: 3, stdout: "x".repeat(500_000), tail: "trouble\n" });
  expect(readFileSync(logFile, "utf8")).not.toContain("xxx");
});

test("long output reaches the log and the screen whole, and its last 64 KB are kept", async () => {
  const { shell, lines } = rig();
  const { output, tail } = await shell("seq 50000 | sed 's/^/│ /'");
  const printed = Array.from({ length: 50_000 }, (_, index) => `│ ${index + 1}\n`).join("");
  expect([spanText([output]), `${lines.join("\n")}\n`, tail]).toEqual([printed, printed, printed.slice(-65_536)]);
});

test("an interrupt is one SIGINT, to the tool and not to its children, and nothing starts after it", async () => {
  const { shell, interrupt, printed, lines } = rig();
  const running = shell("trap 'echo interrupted' INT; echo ready; sh -c 'sleep 1; echo child ended'; echo saved");
  await printed("ready");
  interrupt.abort();
  expect((await running).exitCode).toBe(0);
  expect(lines.toSorted()).toEqual(["child ended", "interrupted", "ready", "saved"]);
  await expect(shell("true")).rejects.toBeInstanceOf(Cancelled);
});

test("a kill ends a tool that ignores interrupts", async () => {
  const { shell, kill, printed } = rig();
  const running = shell("trap '' INT; echo ready; sleep 600");
  await printed("ready");
  kill.abort();
  expect((await running).exitCode).toBe(137);
});

test("a missing tool says where to get it", async () => {
  const { runner, dir } = rig();
  await expect(runner.run("tofu", [], { cwd: dir, env: { PATH: dir } })).rejects.toMatchObject({
    diagnostics: [
      { code: "missing-tool", message: "tofu was not found on PATH", hint: expect.stringContaining("opentofu.org") },
    ],
  });
});
