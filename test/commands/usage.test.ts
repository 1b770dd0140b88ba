import { expect, test } from "vitest";
import { unknownCommand, usageFailure } from "../../src/commands/usage.ts";
import { project } from "../support/cli.ts";

const place = project({});

test.each([
  ["paln", "did you mean `stackctl plan`?"],
  ["state:mvoe:a", "did you mean `stackctl state move`?"],
  ["state:foo", "`stackctl state forget` or `stackctl state move`"],
  ["state:mv", "`stackctl exec ID -- tofu state mv`"],
  ["dag:graph", "`stackctl graph`"],
  ["debug:plan", "put the command first"],
  ["constructor", "see `stackctl --help`"],
])("the command %s points the way", (id, pointer) => {
  expect(unknownCommand(id, ["plan", "state forget", "state move"]).diagnostics[0]?.hint).toContain(pointer);
});

test.each([
  ["--paralelism", "did you mean --parallelism?"],
  ["--terragrunt-parallelism=3", "did you mean --parallelism?"],
  ["--queue-ignore-errors", "--fail-fast"],
  ["-out=plan", "--out-dir"],
  ["--constructor", "see `stackctl plan --help`"],
])("the flag %s points the way", (flag, pointer) => {
  const thrown = Object.assign(new Error("Nonexistent flag"), { flags: [flag] });
  expect(usageFailure(thrown, "plan", ["parallelism"]).diagnostics[0]?.hint).toContain(pointer);
});

test.each([
  ["state list", 1, "`stackctl exec ID -- tofu state list`"],
  ["run-all plan --terragrunt-exclude-dir db", 1, "'!dev/app'"],
  ["explain dev/app", 1, "explain needs PATH"],
  ["help plan", 0, "$ stackctl plan dev"],
  ["run-all plan -h", 0, "$ stackctl plan dev"],
  ["state", 0, "state move"],
  ["-v", 0, "stackctl/"],
])("stackctl %s exits %i, and says what to do", async (line, code, text) => {
  const { exitCode, stdout, stderr } = await place.run(line);
  expect([exitCode, code === 0 ? stdout : stderr]).toEqual([code, expect.stringContaining(text)]);
});
