import type { Position } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { isList, Unknown } from "../core/values.ts";
import { type Cell, type Entry, MergedMap } from "./merge.ts";
import type { Accepts, Dependency } from "./model.ts";
import { inTurn } from "./nodes.ts";
import { FIXED } from "./session.ts";
import type { MergedStack } from "./stack.ts";
import { onlyDefaults, RUN_SETTINGS } from "./view.ts";

/** Evaluates, with every output and secret unknown, whatever could read an output, and notes what it asks for. */
export async function findDependencies(stack: MergedStack, accepts: Accepts): Promise<Dependency[]> {
  const { environment } = stack;
  const edges = new Map<string, { outputs: Set<string>; at: Position }>();
  const edgeTo = (id: string, at: Position): Set<string> =>
    cached(edges, id, () => ({ outputs: new Set<string>(), at })).outputs;
  const session = stack.session({
    kind: "edges",
    outputs: async ({ stack: id, key = "*", at }) => {
      edgeTo(id, at).add(key);
      return new Unknown();
    },
  });

  const users = environment.outputUsers();
  const mayUseOutputs = (pile: readonly Entry[]): boolean =>
    pile.some(({ node, via }) => (via ? mayUseOutputs(via.live) : users.includes(node)));
  const visit = async (cell: Cell): Promise<void> => {
    if (!mayUseOutputs(cell.live)) return;
    const datum = await cell.datum();
    // A map that an expression named may hold itself, which only evaluating it whole finds out.
    if (!(datum instanceof MergedMap) || cell.live.some(({ node }) => node.kind === "text")) await cell.value();
    else await inTurn(datum.keys(), (key) => visit(datum.cell(key)));
  };
  const visitInputs = async (cell: Cell): Promise<void> => {
    const inputs = await cell.section();
    const suspects = inputs.keys().filter((name) => mayUseOutputs(inputs.cell(name).live));
    await inTurn(suspects, async (name) => {
      if (!onlyDefaults(inputs.cell(name)) || (await accepts(name))) await visit(inputs.cell(name));
    });
  };
  const visitDependsOn = async (): Promise<void> => {
    const names = await stack.setting(stack.session(FIXED), "depends_on");
    const written = stack.pile("depends_on").flatMap(({ node }) => (node.kind === "list" ? node.items : []));
    await inTurn(isList(names) ? names : [], async (name) => {
      if (typeof name !== "string") return;
      const at =
        written.findLast((item) => item.kind === "value" && item.value === name)?.at ??
        stack.positionOf(["depends_on"]);
      edgeTo(await environment.enabledId(name, at), at);
    });
  };

  const { tool } = await stack.shape();
  const keys = ["inputs", tool.name, ...RUN_SETTINGS].filter((key) => mayUseOutputs(stack.pile(key)));
  if (stack.pile("depends_on").length > 0) keys.push("depends_on");
  await inTurn(keys, (key) => {
    if (key === "depends_on") return visitDependsOn();
    return (key === "inputs" ? visitInputs : visit)(session.cell([key], stack.pile(key)));
  });
  return Array.from(edges, ([id, { outputs, at }]) => ({ id, outputs: [...outputs].sort(), at }));
}
