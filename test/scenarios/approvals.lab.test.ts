import { join } from "node:path";
import { expect, test } from "vitest";
import type { Question } from "../../src/core/events.ts";
import { apply } from "../../src/engine/operations/apply.ts";
import { select } from "../../src/engine/select/select.ts";
import { CHAIN, chain, chainOnS3 } from "../support/chain.ts";
import { project, type TestProject } from "../support/cli.ts";
import { openProject } from "../support/context.ts";

const DEFERRING = {
  "modules/db/each.tf": 'resource "terraform_data" "each" { count = length(split("-", var.net_id)) - 4 }\n',
};

test("an approval of a fresh project applies from another checkout, with real values in the real bucket", async () => {
  const first = await chainOnS3();
  await first.ok("plan --out-dir plans");
  const second = project({ ...CHAIN, "stackctl.yaml": first.read("stackctl.yaml") }, first.env);
  const plans = join(first.root, "plans");
  expect((await second.ok(["apply", "dev/net", "--plans", plans])).statuses).toEqual({ "dev/net": "applied" });
  expect(Object.values((await second.ok(["apply", "--plans", plans])).statuses)).toEqual([
    "unchanged",
    "applied",
    "applied",
  ]);

  const outputs = await first.outputs();
  expect(outputs["dev/net"].id).toMatch(/^[\da-f-]{36}$/);
  expect([outputs["dev/db"].net_id, outputs["dev/app"].db_id]).toEqual([outputs["dev/net"].id, outputs["dev/db"].id]);
  expect((await first.json("plan --detailed-exitcode")).exit_code).toBe(0);
});

test("what is no longer within an approval is refused with the difference: an input, the module, a variable file, the live resource", async () => {
  const shop = chain({ "net.tfvars": "" });
  shop.edit("live/stacks.yaml", "source: modules/net", "source: modules/net\n    tofu: {var_files: [net.tfvars]}");
  await shop.ok("apply dev/net --yes");
  shop.edit("live/dev/env.yaml", "10.0.0.0/16", "10.1.0.0/16");
  await shop.ok("plan dev/net --out-dir plans");
  const refusal = async () => (await shop.json("apply --plans plans --yes")).diagnostics[0];

  shop.edit("live/dev/env.yaml", "10.1.0.0/16", "10.2.0.0/16");
  expect((await refusal()).message).toContain(
    'terraform_data.this: input was approved as "10.1.0.0/16", and is now "10.2.0.0/16"',
  );
  shop.edit("live/dev/env.yaml", "10.2.0.0/16", "10.1.0.0/16");

  shop.write({ "modules/net/main.tf": `${CHAIN["modules/net/main.tf"]}# edited\n` });
  expect((await refusal()).code).toBe("source-changed");
  shop.write({ "modules/net/main.tf": CHAIN["modules/net/main.tf"], "net.tfvars": "# edited\n" });
  expect((await refusal()).message).toContain("a file that the settings or inputs of dev/net name has changed");
  shop.write({ "net.tfvars": "" });

  expect((await shop.run("exec dev/net -- tofu taint terraform_data.this")).exitCode).toBe(0);
  expect((await refusal()).message).toContain("terraform_data.this: replace, where update was approved");
  expect((await shop.outputs("dev/net"))["dev/net"].cidr).toBe("10.0.0.0/16");

  expect((await shop.json("destroy --plans plans")).codes).toEqual(["no-approval"]);
  await shop.ok("plan dev/net --destroy --out-dir plans");
  expect((await shop.ok("destroy --plans plans")).statuses).toEqual({ "dev/net": "destroyed" });
});

test("a deferred stack needs --allow-deferred, and a failed plan approves nothing", async () => {
  const shop = chain(DEFERRING);
  await shop.ok("plan dev/db... --out-dir plans");
  const refused = await shop.json("apply --plans plans");
  expect(refused.statuses).toEqual({ "dev/net": "applied", "dev/db": "failed" });
  expect(refused.diagnostics[0].hint).toContain("--allow-deferred");
  expect((await shop.ok("apply dev/db --plans plans --allow-deferred")).statuses).toEqual({ "dev/db": "applied" });

  shop.edit("live/stacks.yaml", "outputs.net.cidr", "outputs.net.nothing");
  expect((await shop.json("plan dev/db --out-dir plans")).exit_code).toBe(1);
  expect(await shop.json("apply --plans plans")).toMatchObject({ exit_code: 1, codes: ["no-approval"], stacks: [] });
});

/** An apply as at a terminal, where `answer` is the person. */
async function applyAsking(shop: TestProject, answer: (question: Question) => Promise<boolean>) {
  const context = await openProject(shop.root, { access: "write" });
  const selection = await select(context, { selectors: ["dev/db..."] });
  const result = await apply(selection, { emit: () => {}, confirm: answer }, { mode: "normal" });
  return { ...result, statuses: result.stacks.map(({ status }) => status) };
}

test("a terminal is asked once, and again only for what goes beyond, with no lock held", async () => {
  const shop = chain(DEFERRING);
  const declined = await applyAsking(shop, async () => false);
  expect(declined.diagnostics).toMatchObject([{ code: "not-approved" }]);
  expect(shop.exists("stackctl.state")).toBe(false);

  const asked: Question[] = [];
  const accepted = await applyAsking(shop, async (question) => {
    expect((await shop.ok("status")).stacks.filter((stack: any) => stack.locked_by)).toEqual([]);
    return asked.push(question) > 0;
  });
  expect(accepted.statuses).toEqual(["applied", "applied"]);
  expect(asked.map(({ text }) => text)).toEqual([
    "Apply the changes to 2 stacks (1 deferred, to be asked about once planned)?",
    "Apply this plan of dev/db, which was deferred until now?",
  ]);
  expect(asked[1]?.about?.differences).toContain("terraform_data.each[0]: create, which was not approved");
});
