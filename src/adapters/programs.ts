import { field, textOf, type ValueMap } from "../core/values.ts";
import { askVersion, CONFTEST, GIT, type ProgramSpec, type ProgramVersion, SOPS } from "../host/programs.ts";
import type { Runner } from "../host/runner.ts";
import type { Adapter, CommandPlace } from "./contract/index.ts";
import { ADAPTERS } from "./registry.ts";

/** Every program that stackctl runs: those of the tools, and its helpers. */
export const PROGRAMS: readonly ProgramSpec[] = [...ADAPTERS.flatMap(({ programs }) => programs), GIT, SOPS, CONFTEST];

/** What users call the program that runs a stack: the one that its settings name, or else its tool. */
export function programLabel({ name, programSetting }: Adapter, settings: ValueMap): string {
  return (programSetting && textOf(field(settings, programSetting))) || name;
}

/** Asks the program that runs a stack with these settings for its version. */
export function versionOf(
  adapter: Adapter,
  settings: ValueMap,
  runner: Runner,
  place: CommandPlace,
): Promise<ProgramVersion> {
  const label = programLabel(adapter, settings);
  return askVersion(label === adapter.name ? adapter.programs[0].name : label, adapter.programs, runner, place);
}
