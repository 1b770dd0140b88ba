import type { StateAccess, StateCode, Workplace } from "../../adapters/contract/index.ts";
import { toolEnv } from "../../clouds/identities.ts";
import type { StackValues } from "../../config/model.ts";
import { credentialsAmong } from "../../core/credentials.ts";
import { cached, once, weakCache } from "../../core/once.ts";
import { asEnv, knownEntries, type ValueMap } from "../../core/values.ts";
import type { Context } from "./context.ts";
import { resolveInputs } from "./inputs.ts";
import type { StackConfig } from "./stack-config.ts";

const workplacesOf = weakCache(() => new Map<string, Promise<Workplace>>());

/** What a driver needs to reach a state, whether or not its stack is still in the files. */
export function stateAccess(
  { data, masker, tools, signals, env, access }: Context,
  place: Pick<StateAccess, "id" | "location" | "store">,
  setting: StateAccess["setting"] = async () => undefined,
): StateAccess {
  const { id, store, location } = place;
  const open = async (): Promise<Workplace> => {
    const { workDir, privateDir, share } = data.claim(`${id}~state`);
    const identity = await toolEnv(store.identities, privateDir);
    masker.add(credentialsAmong(identity));
    // An interrupted apply still reads its state, for the receipt.
    const runner = await tools.runner(`${id}.state`, { interrupt: signals.kill, onSpawn: share });
    return { workDir, privateDir, env: { ...env, ...identity }, runner };
  };
  const workplace = (): Promise<Workplace> => cached(workplacesOf(store), `${id} ${location.uri}`, open);
  return { ...place, setting, workplace, mayLock: access === "write" };
}

/** What a driver needs to find a state's encryption key in a stack's code. `view` answers with applied outputs. */
export function stateCode(config: StackConfig, view: StackValues): StateCode {
  const envVars = once(async (): Promise<ValueMap> => knownEntries(await view.setting("env_vars")));
  return {
    module: () => config.module(),
    env: async () => asEnv(await envVars()),
    async inputs(names) {
      // Reading a state must not need the stack's other secrets, or the states of all its dependencies.
      const others = [...((await config.declared()).inputs?.keys() ?? [])].filter((name) => !names.has(name));
      const skipped = Object.fromEntries(others.map((name) => [name, null]));
      const inputs = await resolveInputs(config, view, await config.module(), await envVars(), skipped);
      return Object.fromEntries(Object.entries(inputs).filter(([name]) => names.has(name)));
    },
  };
}
