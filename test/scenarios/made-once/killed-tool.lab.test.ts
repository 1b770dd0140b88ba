import { expect, test } from "vitest";
import { isRunning } from "../../../src/host/machine.ts";
import { APPLY, followHints, ID, ordeal, until } from "../../support/ordeal.ts";
import { verdict } from "./support.ts";

test("a killed tool is not retried, and every checkout must acknowledge what it may have made", async () => {
  const trial = await ordeal({ lock: "s3", settings: "    retry: {errors: ['.'], attempts: 2}\n" });
  trial.hold();
  const run = trial.cli.json(APPLY);
  process.kill(await trial.midway(), "SIGKILL");
  trial.release();
  const [killed] = (await run).diagnostics;
  expect(killed).toMatchObject({
    code: "tool-killed",
    message: expect.stringContaining("terraform_data.first"),
    hint: expect.stringContaining(`--acknowledge ${ID}`),
  });

  const other = trial.checkout();
  await followHints(other, (await other.json(APPLY)).diagnostics);
  for (const command of [`apply --yes --allow-new ${ID}`, `destroy ${ID} --yes`]) {
    expect((await other.json(command)).diagnostics).toMatchObject([
      { code: "tool-killed", message: expect.stringContaining("terraform_data.first") },
    ]);
  }
  expect(trial.created().filter((name) => name === "first")).toHaveLength(1);
  expect((await other.ok("plan")).diagnostics).toMatchObject([{ code: "tool-killed", severity: "warning" }]);
  expect((await other.run(["exec", ID, "--", "true"])).exitCode).toBe(0);

  await other.ok([...APPLY, "--acknowledge", ID]);
  expect((await trial.ledger.receipt(ID))?.untracked).toBeUndefined();
});

test("where stackctl is killed along with its tool, the lock that the tool left tells of it", async () => {
  const trial = await ordeal({ lock: "s3" });
  trial.hold();
  const run = trial.cli.run(APPLY);
  const tool = await trial.midway();
  run.kill("SIGKILL");
  await run;
  process.kill(-tool, "SIGKILL");
  await until(() => !isRunning(tool));

  const other = trial.checkout();
  other.edit("live/dev/env.yaml", "net:", "vpc:");
  expect(await verdict(other, "dev/vpc")).toBe("duplicate-of-orphan");
  other.edit("live/dev/env.yaml", "vpc:", "net:");
  expect((await other.run(["unlock", ID])).stdout).toMatch(/terraform_data\.first[\s\S]*--acknowledge/);
  expect(await other.json(APPLY)).toMatchObject({ exit_code: 1, codes: ["tool-killed"] });
  expect(trial.created()).toEqual(["first"]);
});
