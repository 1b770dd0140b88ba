import { join } from "node:path";
import { once } from "../../core/once.ts";
import type { PlanDetails } from "../../core/results.ts";
import { readIfThere } from "../../host/files.ts";
import type { Configuration } from "./code/configuration.ts";
import { Scope } from "./code/flow.ts";
import { LOCK_FILE, type Staged } from "./initialise.ts";
import type { PlanFile } from "./plan-file.ts";
import { type PlanJson, schemaKeys, unchangedValues } from "./plan-json.ts";
import { failed, invoke } from "./program.ts";
import { hasSetAt, type Type, typesIn } from "./types.ts";
import { inputsBehind, unseenInputs } from "./unseen-inputs.ts";

export interface PlanSources {
  readonly staged: Staged;
  readonly json: PlanJson | undefined;
  planFile(): Promise<PlanFile | undefined>;
  /** With the modules that `init` fetched. */
  code(): Promise<Configuration>;
}

/** Nothing here costs anything until it is asked for. */
export function detailsOf({ staged, json, planFile, code }: PlanSources): PlanDetails {
  const keys = once(() => json && schemaKeys(json));
  const unchanged = once(() => json && unchangedValues(json));
  const root = once(async () => new Scope(await code()));
  return {
    async isSet(address, path) {
      const told = (await planFile())?.isSet(address, path);
      if (told !== undefined) return told;
      const key = keys()?.get(address);
      if (key !== undefined) return hasSetAt((await providerTypes(staged)).get(key), path);
      // The JSON form has the type of an output only once all of it is known.
      return hasSetAt(json?.planned_values.outputs.find(([name]) => `output.${name}` === address)?.[1].type, path);
    },
    unchanged: (address) => unchanged()?.get(address),
    unseenInputs: async (unknown) => unseenInputs(await root(), unknown),
    inputsBehind: async (value) => inputsBehind(await root(), value),
    // Each argument that may be passed either shows in the plan's changes, or sets only the pace and the output.
    unseenArguments: [],
    ignoresPending: true,
  };
}

/** By the lock file that chose the providers. A large provider takes seconds to tell, so stacks share the answer. */
const knownTypes = new Map<string, Promise<Map<string, Type>>>();

function providerTypes({ program, dir, variables, places }: Staged): Promise<Map<string, Type>> {
  const ask = async (): Promise<Map<string, Type>> => {
    program.runner.activity("reading provider schemas");
    const args = ["providers schema", "-json", ...variables.forLoading] as const;
    const result = await invoke(program, args, { cwd: dir, capture: true });
    if (result.exitCode !== 0) throw failed(program, "providers schema", result, places);
    return typesIn(JSON.parse(result.stdout));
  };
  const key = `${program.path}\0${readIfThere(join(dir, LOCK_FILE)) ?? dir}`;
  // Another stack's failure or timeout is not this one's.
  const types = knownTypes.get(key)?.catch(ask) ?? ask();
  knownTypes.set(key, types);
  return types;
}
