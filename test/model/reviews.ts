import { type Deployment, expected, fits } from "./expected.ts";
import { chainOf, type Stack } from "./project.ts";
import type { RunCommand } from "./stackctl.ts";
import { violation } from "./violation.ts";
import { type Change, stateUri, UNKNOWN, type World } from "./world.ts";

/** What a person saw of one stack. */
interface Review extends Pick<Deployment, "context" | "hooks"> {
  readonly changes: readonly Change[];
  /** All that the plan was made from. A deferred stack has no plan. */
  readonly basis?: string;
}

/** Holds each apply to the plans that were shown for it. */
export class Reviews {
  /** Those of the last `plan --out-dir`, by label. */
  #saved = new Map<string, Review>();

  constructor(private readonly world: World) {}

  /** Whether a stack has a saved plan, and nothing that went into it has changed. */
  isFresh(stack: Stack): boolean {
    return this.#saved.get(stack.label)?.basis === this.#basis(stack);
  }

  /** Call this before a command, and what it returns afterwards. */
  watch({ name, plans, person }: RunCommand, stacks: readonly Stack[]): () => void {
    const { world } = this;
    const unplanned = new Map(
      stacks.map((stack) => {
        const { context, hooks } = expected(world, world.project, stack, { upstreamId: UNKNOWN });
        return [stack.label, { context, hooks, changes: [], basis: this.#basis(stack) }];
      }),
    );
    if (name === "plan") this.#saved = new Map();
    const approved = plans ? this.#saved : new Map<string, Review>();
    const shown = new Map<string, Review>(unplanned);

    return () => {
      for (const fact of plans || person ? world.process.facts : []) {
        const { label } = fact;
        const blank = unplanned.get(label);
        if (!blank) continue;
        if (fact.kind === "planned") shown.set(label, { ...blank, changes: fact.changes, context: fact.context });
        if (fact.kind === "deferred") shown.set(label, { ...blank, basis: undefined });
        if (fact.kind === "reviewed") approved.set(label, shown.get(label)!);

        const review = approved.get(label);
        const beyond =
          (fact.kind === "hook" && !fits(review?.hooks[fact.name], fact.command)) ||
          (fact.kind === "started" && !fits(review?.context, fact.context)) ||
          (fact.kind === "changed" && !review?.changes.some((one) => covers(one, fact.change)));
        if (beyond) throw violation("an apply stays within its approval", { ...review, basis: undefined }, fact);
      }
    };
  }

  #basis(stack: Stack): string {
    const { world } = this;
    const chain = chainOf(stack).map(({ id, features }) => [id, features, world.objects.get(stateUri(world, id))]);
    return JSON.stringify([chain, world.rotations, world.project.images[stack.env]]);
  }
}

function covers(approved: Change, done: Change): boolean {
  const action = approved.action === done.action || (approved.action === "replace" && done.action === "update");
  return action && approved.address === done.address && fits(approved.after, done.after);
}
