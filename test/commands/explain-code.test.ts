import { execa } from "execa";
import { expect, test } from "vitest";
import { BIN } from "../support/cli.ts";
import { labEnv, tempDir } from "../support/lab.ts";

const explain = (...args: string[]) =>
  execa("node", [BIN, "explain", ...args], { cwd: tempDir(), env: labEnv(), extendEnv: false, reject: false });

test("a code is explained outside any project", async () => {
  expect(await explain("lock-left")).toMatchObject({
    exitCode: 0,
    stdout: "lock-left: The run could not release a stack's lock.\nfix: Run `stackctl unlock ID`.",
  });
  expect(JSON.parse((await explain("warning[lock-left]:", "--json")).stdout)).toMatchObject({
    exit_code: 0,
    code: "lock-left",
    meaning: "The run could not release a stack's lock.",
    fix: "Run `stackctl unlock ID`.",
  });
});

test.each([
  ["state-mising", 'did you mean "state-missing"?'],
  ["constructor", "add its PATH"],
])("%s is no code", async (word, hint) => {
  const { exitCode, stdout } = await explain(word, "--json");
  expect(exitCode).toBe(1);
  expect(JSON.parse(stdout).diagnostics).toMatchObject([{ code: "usage", hint: expect.stringContaining(hint) }]);
});
