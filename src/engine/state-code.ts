import type { StateCode } from "../adapters/adapter.ts";
import type { StackView } from "../config/model.ts";
import { once } from "../core/once.ts";
import type { ValueMap } from "../core/values.ts";
import { asEnv, resolveInputs } from "./resolve.ts";
import { knownEntries, type Stack } from "./stack.ts";

/** What a driver needs to find a state's key in a stack's code. `view` answers with applied outputs. */
export function stateCode(stack: Stack, view: StackView): StateCode {
  const envVars = once(async (): Promise<ValueMap> => knownEntries(await view.setting("env_vars")));
  return {
    module: () => stack.module(),
    env: async () => asEnv(await envVars()),
    async inputs(names) {
      // Reading a state must not need the stack's other secrets, or the states of all its dependencies.
      const others = [...((await stack.declared()).inputs?.keys() ?? [])].filter((name) => !names.has(name));
      const skipped = Object.fromEntries(others.map((name) => [name, null]));
      const inputs = await resolveInputs(stack, view, await stack.module(), await envVars(), skipped);
      return Object.fromEntries(Object.entries(inputs).filter(([name]) => names.has(name)));
    },
  };
}
