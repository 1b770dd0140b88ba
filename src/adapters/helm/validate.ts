import { Failure } from "../../core/diagnostics.ts";
import { hasUnknown } from "../../core/values.ts";
import type { Job } from "../contract/index.ts";
import { guessCluster } from "./offline.ts";
import { ChartRefuses, isMistakeInFiles, type Renderer } from "./renderer.ts";
import { withStandIns } from "./values.ts";

/** Renders the chart with no cluster, and reports what neither a cluster nor an unknown input could mend. */
export async function validateChart(job: Job, renderer: Renderer): Promise<void> {
  const { inputs } = job.stack;
  const offline = await guessCluster(job, await renderer.definitions(inputs));
  const madeUp = hasUnknown(inputs);
  if (madeUp) await renderer.checkKnownValues(inputs, { offline });
  await renderer.render(withStandIns(inputs), { offline, madeUp }).catch((thrown: unknown) => {
    if (thrown instanceof ChartRefuses && thrown.mayDependOnCluster) return;
    if (!(thrown instanceof Failure) || !madeUp || isMistakeInFiles(thrown)) throw thrown;
  });
}
