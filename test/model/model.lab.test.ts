import fc from "fast-check";
import { expect, test } from "vitest";
import { loadModel } from "./bundle.ts";
import { EXAMPLES } from "./examples.ts";
import { type Sequence, sequences } from "./sequences.ts";

// MODEL_SEQUENCES=20000 plays more sequences, and MODEL_SEED=7 plays other ones.
const numRuns = Number(process.env.MODEL_SEQUENCES ?? 250);
const seed = Number(process.env.MODEL_SEED ?? 1);

const { play } = await loadModel();

test.each(Object.entries(EXAMPLES))("%s", async (_, sequence) => {
  await expect(play(sequence)).resolves.toBeUndefined();
});

test(`no rule is broken in ${numRuns} random sequences`, { timeout: numRuns * 1000 + 120_000 }, async () => {
  const run = await fc.check(fc.asyncProperty(sequences, play), { seed, numRuns, unbiased: true });
  if (!run.failed) return;
  const sequence = await withoutIdleSteps(run.counterexample![0]);
  const problem = await play(sequence).catch((thrown) => thrown);
  const where = `Sequence ${run.numRuns} of MODEL_SEED=${seed} fails, and shrinks to this, for examples.ts:`;
  expect.fail(`${where}\n${format(sequence)}\n${problem ?? run.errorInstance}`);
});

/** fast-check shrinks whole rounds, which can leave steps that have no part in the failure. */
async function withoutIdleSteps(sequence: Sequence): Promise<Sequence> {
  let shortest = sequence;
  for (let index = sequence.steps.length - 1; index >= 0; index--) {
    const shorter = { ...shortest, steps: shortest.steps.toSpliced(index, 1) };
    await play(shorter).catch(() => {
      shortest = shorter;
    });
  }
  return shortest;
}

function format({ steps, ...project }: Sequence): string {
  const lines = steps.map((step) => `  ${JSON.stringify(step)},\n`).join("");
  return `${JSON.stringify(project).slice(0, -1)},steps:[\n${lines}]}`.replace(/"(\w+)":/g, "$1: ");
}
