import { failure } from "../core/diagnostics.ts";
import type { ValueMap } from "../core/values.ts";
import { Config } from "./config.ts";
import type { FoundUnit } from "./discover.ts";
import { type Edge, edgesOf } from "./edges.ts";
import { Reading, type ReadingOptions } from "./reading.ts";
import type { Repository } from "./repository.ts";

/** Opens a unit and its includes. Its cells are evaluated on demand, and must be asked for one at a time. */
export async function openUnit(repository: Repository, unit: FoundUnit, options: ReadingOptions): Promise<Config> {
  if (unit.problem) throw unit.problem;
  await repository.ready(unit.dir);
  const file = unit.file ?? repository.configAt(unit.dir);
  if (unit.file === undefined && repository.kind(file) !== "file") {
    throw failure("missing-source", "the source of this unit has no terragrunt.hcl", { at: unit.at });
  }
  return Config.open(new Reading(repository, unit.dir, options), file);
}

/** All of a unit, in the form that `terragrunt render --json` prints, and its edges. */
export async function describeUnit(config: Config): Promise<{ readonly rendered: ValueMap; readonly edges: Edge[] }> {
  await config.evaluateLocals();
  const rendered = (await config.exposed().whole(config.own.file.at)) as ValueMap;
  return { rendered, edges: await edgesOf(config) };
}
