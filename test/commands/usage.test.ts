import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

const place = project({});

test.each([
  ["paln", "did you mean `stackctl plan`?"],
  ["state mvoe a", "did you mean `stackctl state move`?"],
  ["state foo", "`stackctl state forget` or `stackctl state move`"],
  ["state list", "`stackctl exec ID -- tofu state list`"],
  ["dag graph", "`stackctl graph`"],
  ["--log-level debug plan", "put the command first"],
  ["explain dev/app", "explain needs PATH"],
  ["plan --paralelism 2", "did you mean --parallelism?"],
  ["apply --terragrunt-parallelism=3", "did you mean --parallelism?"],
  ["run-all plan --terragrunt-exclude-dir db", "'!dev/app'"],
  ["run --all --queue-ignore-errors -- plan", "--fail-fast"],
  ["plan --constructor", "see `stackctl plan --help`"],
])("stackctl %s fails, and points the way", async (line, pointer) => {
  const { exitCode, stdout, stderr } = await place.run(line);
  expect([exitCode, stdout]).toEqual([1, ""]);
  expect(stderr).toContain(pointer);
});

test.each([
  ["help plan", "$ stackctl plan dev"],
  ["run-all plan -h", "$ stackctl plan dev"],
  ["state", "state move"],
  ["-v", "stackctl/"],
])("stackctl %s answers", async (line, text) => {
  const { exitCode, stdout } = await place.run(line);
  expect([exitCode, stdout]).toEqual([0, expect.stringContaining(text)]);
});
