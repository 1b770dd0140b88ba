// The flat shapes that the engine still uses.
import type { ValueMap } from "../core/values.ts";
import { askVersion } from "../host/programs.ts";
import type { Runner } from "../host/runner.ts";
import type * as Parts from "./contract/index.ts";
import { commandOf } from "./contract/index.ts";

export * from "./contract/index.ts";
export type StateSnapshot = Parts.StateContents;
export type StackSketch = Parts.UnresolvedStack;
export type Job = Parts.ResolvedStack &
  Parts.Workplace &
  Omit<Parts.JobState, "contents"> &
  Pick<Parts.Job, "args" | "copy"> & { readonly state: StateSnapshot };
export type Adapter = Omit<Parts.Adapter, "load" | "programs" | "colour"> & {
  load(host: Parts.DriverHost): Promise<Driver>;
};
export interface Driver
  extends Parts.SourceDriver,
    Omit<Parts.StateDriver, "read" | "move">,
    Pick<Parts.RunDriver, "toolFiles" | "hookEnded"> {
  readState: Parts.StateDriver["read"];
  moveState: Parts.StateDriver["move"];
  mend?: Parts.StateDriver["repair"];
  stateElsewhere?: Parts.StateDriver["elsewhere"];
  hookEnv?(
    place: Parts.Workplace & Pick<Job, "id" | "settings" | "positionOf">,
  ): ReturnType<NonNullable<Parts.RunDriver["hookEnv"]>>;
  version(settings: ValueMap, runner: Runner): Promise<{ readonly program: string; readonly version: string }>;
  prepare(job: Job): Promise<Parts.Session>;
}

export function flat(adapter: Parts.Adapter): Adapter {
  const load = async (host: Parts.DriverHost): Promise<Driver> => {
    const { source, state, run } = await adapter.load(host);
    const { hookEnv } = run;
    return {
      ...source,
      ...state,
      ...run,
      readState: state.read,
      moveState: state.move,
      mend: state.repair,
      stateElsewhere: state.elsewhere,
      hookEnv: hookEnv && ((place) => hookEnv(place, place)),
      version: (settings, runner) =>
        askVersion(commandOf(adapter, settings), adapter.programs, runner, { cwd: host.projectRoot, env: host.env }),
      prepare: (job) => run.prepare({ ...job, stack: job, work: job, state: { ...job, contents: job.state } }),
    };
  };
  return { ...adapter, load };
}
