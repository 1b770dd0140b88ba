import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { tofu } from "../../src/adapters/tofu/index.ts";
import { apply } from "../../src/engine/operations/apply.ts";
import { plan } from "../../src/engine/operations/plan.ts";
import { select } from "../../src/engine/select/select.ts";
import { CHAIN } from "../support/chain.ts";
import { openProject } from "../support/context.ts";
import { spanText } from "../support/job.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

const SIZE = 5;
const quiet = { emit: () => {} };

/** `own` changes only its stack, `passed` also an output, `secret` makes that output secret, and `key` its id. */
const MODULE = `variable "own" {}
variable "passed" {}
variable "key" {}
variable "upstream" {}
resource "terraform_data" "this" {
  input            = [var.own, var.upstream]
  triggers_replace = var.key
  lifecycle {
    precondition {
      condition     = var.own != "fail"
      error_message = "told to fail"
    }
  }
}
output "id" { value = terraform_data.this.id }
output "passed" { value = var.passed }
`;

const CHANGES = {
  none: {},
  own: { own: "new" },
  passed: { passed: "new" },
  secret: { passed: '${secret("value")}' },
  key: { key: "new" },
  fail: { own: "fail" },
};
const changes = fc.array(fc.constantFrom("none", "none", "none", ...Object.keys(CHANGES)), {
  minLength: SIZE,
  maxLength: SIZE,
});
const graphs = fc.array(fc.array(fc.tuple(fc.nat(), fc.constantFrom("id", "passed")), { minLength: 1, maxLength: 2 }), {
  minLength: SIZE,
  maxLength: SIZE,
});

test("plans are the same with and without planning ahead, over random graphs and changes", async () => {
  let kept = 0;
  let redone = 0;
  for (const [round, edges] of fc.sample(graphs, { seed: 11, numRuns: 2 }).entries()) {
    const root = writeFiles(tempDir(), { "stackctl.yaml": "version: 1\nproject: shop\n", "module/main.tf": MODULE });
    async function open(changed: readonly string[], access: "read" | "write") {
      const stacks = edges.map((picks, at) => {
        const upstream = at === 0 ? [] : picks.map(([pick, output]) => `\${outputs.s${pick % at}.${output}}`);
        const change = CHANGES[(changed[at] ?? "none") as keyof typeof CHANGES];
        return [
          `s${at}`,
          { source: "module", inputs: { own: "old", passed: "value", key: "old", upstream, ...change } },
        ];
      });
      writeFiles(root, { "live/dev/env.yaml": JSON.stringify({ stacks: Object.fromEntries(stacks) }) });
      const context = await openProject(root, { access });
      return select(context, { selectors: [] });
    }
    async function planned(changed: readonly string[], planAhead: boolean) {
      const { stacks } = await plan(await open(changed, "read"), quiet, {
        mode: "normal",
        parallelism: SIZE,
        planAhead,
      });
      for (const { logFile } of planAhead ? stacks : []) {
        const log = (logFile ? readFileSync(logFile, "utf8") : "").split("Planning ahead").slice(1).at(-1) ?? "";
        const plans = log.split("$ tofu plan").length - 1;
        if (plans === 1) kept++;
        if (plans > 1) redone++;
      }
      return stacks.map(({ startedAt, durationMs, logFile, display, ...result }) => ({
        ...result,
        shown: spanText(display),
      }));
    }

    await apply(await open([], "write"), quiet, { mode: "normal", yes: true });
    for (const changed of fc.sample(changes, { seed: 12 + round, numRuns: 3 })) {
      expect(await planned(changed, true), changed.join(" ")).toEqual(await planned(changed, false));
    }
  }
  expect([kept > 0, redone > 0]).toEqual([true, true]);
});

test("a plan made ahead is not kept where a dependency's pending changes could bear on it", async () => {
  const root = writeFiles(tempDir(), CHAIN);
  async function open(access: "read" | "write") {
    const context = await openProject(root, { access });
    return select(context, { selectors: ["dev/db..."] });
  }
  await apply(await open("write"), quiet, { mode: "normal", yes: true });
  writeFiles(root, { "modules/net/more.tf": 'resource "terraform_data" "more" {}\n' });

  // A tool that looks at what is pending, as kubectl does to tell whether its outputs will stay as they are.
  const { load } = tofu;
  vi.spyOn(tofu, "load").mockImplementationOnce(async (host) => {
    const driver = await load(host);
    const prepare = driver.run.prepare.bind(driver);
    driver.run.prepare = async (job) => {
      const session = await prepare(job);
      const planned = session.plan.bind(session);
      const notes = [...job.stack.pendingDependencies];
      session.plan = async (mode) => ({ ...(await planned(mode)), notes, details: undefined });
      return session;
    };
    return driver;
  });
  const { stacks } = await plan(await open("read"), quiet, { mode: "normal", parallelism: 2 });
  expect(readFileSync(stacks[1]?.logFile ?? "", "utf8")).toContain("Planning ahead");
  expect(stacks[1]?.notes).toEqual(["dev/net"]);
});
