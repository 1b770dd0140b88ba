import { type Diagnostic, error } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { canonical } from "../../core/stored-value.ts";
import { field, redact, type ValueMap } from "../../core/values.ts";
import { type Graph, sortGraph } from "../../graph/graph.ts";
import { shownAddress } from "../../host/sources/index.ts";
import { appliedInFull, type Receipt } from "../../state/receipt.ts";
import { releaseOf } from "../applied-release.ts";
import { ranThisSource, sourceDigest, sourceNames } from "../digests.ts";
import type { Selection } from "../select.ts";
import type { Stack } from "../stack.ts";
import type { Step } from "../step.ts";
import type { Permissions } from "./permissions.ts";

/** The order of an apply: a gated stack also waits for its selected namesake, unless that would make a cycle. */
export async function gatedOrder(
  { stacks, graph }: Pick<Selection, "stacks" | "graph">,
  { skipGate }: Permissions,
): Promise<Graph> {
  if (skipGate !== undefined) return graph;
  const order = new Map(graph);
  for (const { id, name, environment } of stacks) {
    const promotion = await environment.promotion();
    const upstreamId = `${promotion?.from}/${name}`;
    if (promotion?.gate && graph.has(upstreamId)) order.set(id, [...new Set(graph.get(id)).add(upstreamId)]);
  }
  for (let { cycles } = sortGraph(order); cycles.length > 0; { cycles } = sortGraph(order)) {
    for (const id of cycles.flat()) order.set(id, graph.get(id) ?? []);
  }
  return order;
}

/**
 * The promotion gate's objection to a stack, unless its source and the release values that it uses were once applied
 * in full: by its namesake upstream, or by itself. In a plan, `first` holds the stacks that its apply will wait for.
 */
export async function gateObjections(
  step: Step,
  release: ValueMap,
  { skipGate }: Permissions,
  first: readonly string[] = [],
): Promise<Diagnostic[]> {
  const { stack } = step;
  const promotion = await stack.environment.promotion();
  if (!promotion?.gate) return [];
  const upstreamId = `${promotion.from}/${stack.name}`;
  if (!(await stack.workspace.project.stacks.get(upstreamId)?.enabled())) {
    step.notes.push(`exempt from the promotion gate: there is no ${upstreamId}`);
    return [];
  }
  if (skipGate !== undefined) {
    step.notes.push(`the promotion gate is skipped: ${skipGate}`);
    return [];
  }

  const source = await sourceDigest(stack);
  const upstream = stack.workspace.stack(upstreamId);
  const bare = (values: ValueMap): ValueMap => stack.environment.withoutCredentials(values);
  let sourceRan = false;
  for (const witness of [stack, upstream]) {
    for await (const receipt of evidence(witness, stack)) {
      sourceRan = true;
      if (covers(bare(releaseOf(receipt)), bare(release))) return [];
    }
  }
  const comesFirst = first.includes(upstreamId) && (await sourceDigest(upstream)) === source;
  if (comesFirst && covers(bare(await upstream.environment.release()), bare(release))) {
    step.notes.push(`the promotion gate waits for ${upstreamId} to be applied`);
    return [];
  }
  const values = Object.entries(release).map(([key, value]) => `${key} = ${stringifyJson(redact(value))}`);
  const lacking = sourceRan
    ? `this source with ${values.join(", ")}`
    : `this version of ${shownAddress((await stack.outline()).source)}`;
  return [
    error("gate", `the promotion gate stops ${stack.id}: ${upstreamId} has never applied ${lacking} in full`, {
      hint: `apply it in ${promotion.from}, then run \`stackctl promote ${stack.environment.name}\`; for a hotfix, pass --skip-gate REASON`,
    }),
  ];
}

/** A witness's complete applies of a stack's source, newest first. */
async function* evidence({ id, state }: Stack, stack: Stack): AsyncGenerator<Receipt> {
  const latest = await state.receipt();
  const counts = async (receipt: Receipt): Promise<boolean> => appliedInFull(receipt) && ranThisSource(stack, receipt);
  if (latest && (await counts(latest))) {
    // What was emptied behind our back is not running, whatever its receipts say.
    if (!(await state.isAsReceipted()) && !(await state.snapshot()).applied) return;
    yield latest;
  }
  for (const source of await sourceNames(stack)) {
    for await (const receipt of (await state.ledger()).history(id, { source }))
      if (await counts(receipt)) yield receipt;
  }
}

function covers(used: ValueMap, release: ValueMap): boolean {
  return Object.entries(release).every(([key, value]) => {
    const then = field(used, key);
    return then !== undefined && canonical(then) === canonical(value);
  });
}
