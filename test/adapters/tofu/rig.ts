import { expect } from "vitest";
import type { ApplicablePlan, Session } from "../../../src/adapters/contract/index.ts";
import { tofu } from "../../../src/adapters/tofu/index.ts";
import { diagnosticsOf } from "../../../src/core/diagnostics.ts";
import { toPlain } from "../../../src/core/json.ts";
import { mapLeaves, Secret, Unknown, type Value } from "../../../src/core/values.ts";
import { adapterRig } from "../../support/job.ts";

export const BINARIES = ["tofu", "terraform"];

export async function tofuRig(files: Record<string, string>, options?: Parameters<typeof adapterRig>[2]) {
  const rig = await adapterRig(tofu, files, options);
  type Options = Parameters<typeof rig.session>[0];
  return {
    ...rig,
    plan: async (options?: Options): Promise<any> => (await rig.session(options)).plan("normal"),
    async apply(options?: Options, mode: "normal" | "destroy" = "normal") {
      const session: Session = await rig.session(options);
      const plan = (await session.plan(mode)) as ApplicablePlan;
      expect(plan.kind).toBe("applicable");
      return { plan, ...(await session.apply(plan)) };
    },
    /** The subcommands started since this was last asked. */
    started: () => rig.commands.splice(0).map(([, subcommand]) => subcommand),
    module: (source = "module", generated = {}) => ({ dir: `${rig.root}/${source}`, tree: rig.root, generated }),
  };
}

/** A value as plain data, with `?` for an unknown leaf and `{secret}` around a secret one. */
export function shown(value: Value): unknown {
  const marked = mapLeaves(value, (leaf) => {
    if (leaf instanceof Unknown) return leaf.secret ? { secret: "?" } : "?";
    return leaf instanceof Secret ? { secret: leaf.reveal() } : leaf;
  });
  return toPlain(marked);
}

export function actions({ changes }: { changes: readonly { action: string; address: string }[] }) {
  return changes.map(({ action, address }) => `${action} ${address}`);
}

export function problems(work: Promise<unknown>) {
  return work.then((result) => expect.fail(`it gave ${JSON.stringify(result)}`), diagnosticsOf);
}
