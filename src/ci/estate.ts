import type { AwsSettings } from "../core/backend.ts";
import type { Graph } from "../graph/graph.ts";

/** What a pipeline must know of a project. */
export interface Estate {
  readonly project: string;
  /** From the top of the repository, with forward slashes; `.` for the top itself. */
  readonly dir: string;
  readonly environments: readonly EstateEnvironment[];
  /** In the order of an apply. */
  readonly graph: Graph;
  /** The programs that its stacks run, each with its range in `requires`. */
  readonly programs: ReadonlyMap<string, string | undefined>;
  /** The names that its files pass to `getenv`. */
  readonly variables: readonly string[];
}

export interface EstateEnvironment {
  readonly name: string;
  readonly aws: AwsSettings;
  readonly localState: boolean;
  readonly promoted: boolean;
}

export function awsByEnvironment({ environments }: Estate): Map<string, AwsSettings> {
  return new Map(environments.map(({ name, aws }) => [name, aws]));
}
