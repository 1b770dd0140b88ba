import { type Matrix, type MatrixOptions, matrixOf } from "../../ci/matrix.ts";
import { gather } from "../../core/diagnostics.ts";
import { gatedOrder } from "../guards/gate.ts";
import type { Selection } from "../select/select.ts";

/** In the order of an apply, so that no job races the one whose apply lets it through the promotion gate. */
export async function matrix(selection: Selection, options: MatrixOptions): Promise<Matrix> {
  const inUse = [...new Set(selection.stacks.map(({ environment }) => environment))];
  const clouds = await gather(
    inUse.map(async (environment) => [environment.name, await environment.clouds()] as const),
  );
  return matrixOf(await gatedOrder(selection, {}), new Map(clouds), { ...options, dependencies: selection.graph });
}
