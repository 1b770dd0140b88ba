import { Failure } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { field, type Value, type ValueMap } from "../core/values.ts";
import { derive } from "../expr/datum.ts";
import { residual } from "../expr/residual.ts";
import type { Cell, MergedMap } from "./merge.ts";
import type { Accepts } from "./model.ts";
import type { OutputReader } from "./outputs.ts";
import type { Session } from "./session.ts";
import type { MergedStack } from "./stack.ts";

/** One setting, such as `["hooks", "before_apply"]`. The key `*` stands for layers whose keys only a run can tell. */
export interface PortableSetting {
  readonly path: readonly string[];
  /** Known throughout. It is secret wherever it may hold the content of a secret. */
  readonly value: Value;
}

/**
 * The settings that steer a stack's tool, and its inputs, in a form that is the same in every job and checkout of one
 * commit. What comes from `getenv()`, a secret store, a file outside the project or an output that is not in `known`
 * stands as its expression.
 */
export async function portableSettings(
  stack: MergedStack,
  known: Readonly<Record<string, ValueMap>>,
  accepts: Accepts,
): Promise<PortableSetting[]> {
  const outputs: OutputReader = async ({ stack: id, key, optional }) => {
    const values = field(known, id) ?? {};
    if (key === undefined) return derive("outputs", [id, values]);
    const all = derive("outputs", [id]);
    return optional ? all : (field(values, key) ?? derive("[]", [all, key]));
  };
  const sessions = [true, false].map((anyJob) => {
    const reach = { kind: "symbolic", outputs, anyJob } as const;
    return stack.session(reach);
  });
  // A variable may choose a stack, or a branch that names a disabled one. Then its value has to be read after all.
  const evaluate = async <T>(work: (session: Session) => Promise<T>): Promise<T | undefined> => {
    for (const session of sessions) {
      try {
        return await work(session);
      } catch (thrown) {
        if (!(thrown instanceof Failure)) throw thrown;
      }
    }
    return undefined;
  };

  const { tool } = await stack.outline();
  const found: PortableSetting[] = [{ path: ["tool"], value: tool }];
  const add = (path: readonly string[], value: Value | undefined = derive("error", [])): void => {
    if (value !== null) found.push({ path, value: residual(value) });
  };
  add(["policy"], await evaluate(async (session) => (await stack.setting(session, "policy")) ?? null));
  const clouds = stack.environment.estate.clouds.map(({ name }) => name);
  for (const name of ["hooks", "env_vars", "generate", ...clouds, tool, "inputs"]) {
    const cells = new Map<Session, Cell>();
    const sectionIn = (session: Session): Promise<MergedMap> =>
      cached(cells, session, () => session.cell([name], stack.pile(name))).section();
    const section = await evaluate(sectionIn);
    if (section?.unknowns.length !== 0) add([name, "*"], section && derive("merge", section.unknowns));
    for (const key of section?.keys() ?? []) {
      if (name === "inputs" && !(await accepts(key))) continue;
      add([name, key], await evaluate(async (session) => (await sectionIn(session)).cell(key).value()));
    }
  }
  return found;
}
