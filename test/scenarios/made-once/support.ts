import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { misplacedState } from "../../../src/engine/guards/new-state.ts";
import { targetStack } from "../../../src/engine/model/stack.ts";
import { project, type TestProject } from "../../support/cli.ts";
import { openProject } from "../../support/context.ts";
import { labEnv, tempDir } from "../../support/lab.ts";

/** One stack, whose resource adds a line to a file outside the project each time that it is made. */
export const SHOP = {
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/dev/env.yaml": "stacks:\n  net: {source: modules/net}\n",
  "modules/net/main.tf": `resource "terraform_data" "this" {
  provisioner "local-exec" { command = "echo made >> \\"$MADE\\"" }
}
output "id" { value = terraform_data.this.id }
`,
};

export function shopWith(files: Record<string, string> = {}, env: Record<string, string> = {}) {
  const file = join(tempDir(), "made");
  const made = () => (existsSync(file) ? readFileSync(file, "utf8").trim().split("\n").length : 0);
  return { ...project({ ...SHOP, ...files }, labEnv({ ...env, MADE: file })), made };
}

export function cloneOf(origin: TestProject, ...flags: string[]): TestProject {
  const clone = project({}, origin.env);
  clone.git("clone", "-q", ...flags, `file://${origin.root}`, ".");
  return clone;
}

type Checkout = Pick<TestProject, "root" | "env">;

/** What the rule refuses a stack with, if anything. It runs no tool. */
export async function refusalOf({ root, env }: Checkout, id = "dev/net") {
  const context = await openProject(root, { env, access: "read" });
  return misplacedState(targetStack(context, id));
}

/** The code of that refusal, or `new`. */
export async function verdict(checkout: Checkout, id?: string): Promise<string> {
  return (await refusalOf(checkout, id))?.code ?? "new";
}

/** A receipt as release 0.1 would have written it. */
export function asFirstRelease(receipt: string): string {
  const { state_applied, repository, branch, ...rest } = JSON.parse(receipt);
  return JSON.stringify(rest);
}
