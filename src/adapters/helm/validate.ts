import { Failure } from "../../core/diagnostics.ts";
import { hasUnknown, partAt } from "../../core/values.ts";
import type { Job } from "../contract/index.ts";
import { guessCluster } from "./offline.ts";
import { ChartRefuses, isSyntaxError, RefusedValues, type Renderer } from "./renderer.ts";
import { withStandIns } from "./values.ts";

/** Renders the chart with no cluster, and reports what neither a cluster nor an unknown input could mend. */
export async function validateChart(job: Job, renderer: Renderer): Promise<void> {
  const { inputs } = job.stack;
  const offline = await guessCluster(job, await renderer.definitions(inputs));
  const attempt = (madeUp: boolean): Promise<unknown> =>
    renderer.render(withStandIns(inputs), { offline, madeUp }).catch((thrown: unknown) => {
      if (thrown instanceof ChartRefuses && thrown.mayDependOnCluster) return;
      if (!(thrown instanceof Failure) || !hasUnknown(inputs) || isSyntaxError(thrown)) throw thrown;
      if (!(thrown instanceof RefusedValues)) return;
      const isCertain = thrown.refusals.map(({ path }) => !hasUnknown(partAt(inputs, path) ?? null));
      if (isCertain.includes(true)) throw new Failure(thrown.diagnostics.filter((_, index) => isCertain[index]));
      return madeUp ? undefined : attempt(true);
    });
  await attempt(false);
}
