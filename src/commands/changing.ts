import type { Interfaces } from "@oclif/core";
import * as Flags from "@oclif/core/flags";
import ms from "ms";
import { failure } from "../core/diagnostics.ts";
import type { ApplyOptions } from "../engine/apply.ts";
import type { Permissions } from "../engine/guards/permissions.ts";
import type { Mode } from "../engine/plan-stack.ts";
import type { Query } from "../engine/select.ts";
import type { Invocation } from "./invocation.ts";
import { runFlags, showRun } from "./running.ts";
import { repeatable } from "./selection.ts";

const helpGroup = "GUARD";

export const guardFlags = {
  "allow-new": Flags.string({
    description: "Let this stack start with no state, though it may have been applied before. Takes globs.",
    helpValue: "ID",
    helpGroup,
    ...repeatable,
  }),
  acknowledge: Flags.string({
    description: "Go on with this stack, though its tool was killed and may have made more than its state holds.",
    helpValue: "ID",
    helpGroup,
    ...repeatable,
  }),
  "allow-destroy": Flags.string({
    description: "Let this stack lose resources, though it is protected or others depend on it.",
    helpValue: "ID",
    helpGroup,
    ...repeatable,
  }),
};

export const skipGateFlag = {
  "skip-gate": Flags.string({
    description: "Pass the promotion gate, for a hotfix. The reason goes into the receipt.",
    helpValue: "REASON",
    helpGroup,
    async parse(reason) {
      if (reason.trim() === "") throw new Error("give a reason");
      return reason;
    },
  }),
};

export const inputFlag = {
  input: Flags.string({
    description: "For a destroy: an input that can't be computed any more. The value is YAML.",
    helpValue: "KEY=VALUE",
    ...repeatable,
  }),
};

export const planAheadFlag = {
  "no-plan-ahead": Flags.boolean({ description: "Plan no stack before its dependencies are planned." }),
};

/** What `apply` and `destroy` share. */
export const changeFlags = {
  ...runFlags,
  ...guardFlags,
  yes: Flags.boolean({
    char: "y",
    description: "Don't ask: plan and apply each stack in one pass.",
    aliases: ["auto-approve"],
  }),
  plans: Flags.string({ description: "Do what is within the plans that plan --out-dir saved here.", helpValue: "DIR" }),
  "lock-timeout": Flags.custom<number>({
    description: "How long to wait for a stack that another run has locked, such as 5m.",
    helpValue: "DURATION",
    async parse(text) {
      const duration = /[a-z]$/.test(text) ? ms(text as ms.StringValue) : undefined;
      if (duration === undefined || duration < 0) throw new Error("expected a duration, such as 30s or 5m");
      return duration;
    },
  })(),
};

export function permissionsOf(
  flags: Partial<Interfaces.InferredFlags<typeof guardFlags & typeof skipGateFlag>>,
): Permissions {
  return {
    allowNew: flags["allow-new"],
    acknowledge: flags.acknowledge,
    allowDestroy: flags["allow-destroy"],
    skipGate: flags["skip-gate"],
  };
}

type ChangeFlags = Partial<Interfaces.InferredFlags<typeof changeFlags>> & { readonly "non-interactive": boolean };

/** Runs an apply or a destroy. Saved plans choose the stacks, and the query narrows them. */
export async function change(
  invocation: Invocation,
  flags: ChangeFlags,
  query: Query,
  options: Partial<ApplyOptions> & { readonly mode: Mode },
  moreJson?: object,
): Promise<number> {
  const workspace = await invocation.open("write");
  const [{ select }, { apply }] = await Promise.all([import("../engine/select.ts"), import("../engine/apply.ts")]);
  const approvals = await savedPlans(flags.plans, workspace.project.name);
  if (approvals?.size === 0) {
    throw failure("no-approval", `${flags.plans} holds no saved plan`, {
      hint: "name the folder that plan --out-dir wrote",
    });
  }
  for (const id of approvals?.keys() ?? []) {
    if (query.selectors.length > 0 || (await workspace.project.stacks.get(id)?.enabled())) continue;
    throw failure("beyond-approval", `${flags.plans} approves ${id}, which is not an enabled stack here`, {
      hint: "check out the commit that was planned, or plan again into an empty folder",
    });
  }
  const selection = await select(workspace, {
    ...query,
    unambiguous: true,
    within: approvals && new Set(approvals.keys()),
  });
  const own = { ...permissionsOf(flags), yes: flags.yes, lockTimeoutMs: flags["lock-timeout"], approvals };
  return showRun(
    invocation,
    flags,
    (io, run) => apply(workspace, selection, io, { ...run, ...own, ...options }),
    moreJson,
  );
}

export async function savedPlans(dir: string | undefined, project: string): Promise<ApplyOptions["approvals"]> {
  return dir === undefined ? undefined : (await import("../state/approval.ts")).loadApprovals(dir, project);
}
