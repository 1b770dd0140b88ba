import { join } from "node:path";
import { stringify } from "yaml";
import { TOOLS } from "../../../lab/environment.ts";
import type { ApplicablePlan, Session } from "../../../src/adapters/contract/index.ts";
import type { Change } from "../../../src/core/results.ts";

export const LOCAL = {
  ansible_connection: "local",
  ansible_python_interpreter: join(TOOLS, "bin/python3"),
  ansible_pipelining: true,
};

export function inventoryOf(...hosts: string[]) {
  return { all: { hosts: Object.fromEntries(hosts.map((host) => [host, LOCAL])) } };
}

export function playbook(tasks: object[], play: object = {}) {
  return stringify([{ hosts: "all", gather_facts: false, ...play, tasks }], { version: "1.1" });
}

export async function planOf(session: Session, mode: "normal" | "destroy" = "normal") {
  const plan = await session.plan(mode);
  if (plan.kind !== "applicable") throw new Error(`the plan is ${plan.kind}`);
  return plan satisfies ApplicablePlan;
}

export function summary(changes: readonly Change[] = []) {
  return changes.map(({ action, address }) => `${action} ${address}`);
}
