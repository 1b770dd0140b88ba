import type { Sequence } from "./sequences.ts";

/** Sequences that once broke a rule, by what must hold. They are played whatever the seed. */
export const EXAMPLES: Record<string, Sequence> = {
  "a password from getenv is not shown": { stacks: [{ password: "getenv" }], steps: [{ do: "apply" }] },
  "a token in env_vars is not shown": { stacks: [{ env_vars: "token" }], steps: [{ do: "apply" }] },
  "a stack whose state was deleted is not made again": {
    stacks: [{}],
    steps: [{ do: "apply" }, { do: "lose state" }, { do: "apply" }],
  },
  "a destroy does not succeed on state that was emptied": {
    stacks: [{}],
    steps: [{ do: "apply" }, { do: "empty state" }, { do: "destroy" }],
  },
  "a stack that was renamed in an amended commit is not made again": {
    stacks: [{}],
    steps: [{ do: "apply" }, { do: "rename", stack: "net" }, { do: "amend" }, { do: "apply" }],
  },
  "a stack is not made again in a fresh clone whose project is misspelt": {
    stacks: [{}],
    steps: [{ do: "apply" }, { do: "clone" }, { do: "misspell and apply", what: "name" }],
  },
  "what a killed tool made is not made again after an unlock": {
    stacks: [{}],
    steps: [{ do: "apply", mishap: "the tool is killed" }, { do: "unlock" }, { do: "apply" }],
  },
  "a stack whose first apply was killed is not made again under a new name": {
    stacks: [{}],
    steps: [
      { do: "apply", mishap: "the tool is killed along with stackctl" },
      { do: "rename", stack: "net" },
      { do: "apply" },
    ],
  },
  "a list with an unknown item is approved in its order": {
    stacks: [{}, { list: "deny allow" }],
    steps: [{ do: "plan" }, { do: "edit", stack: "db", feature: "list", to: "allow deny" }, { do: "apply plans" }],
  },
  "a hook that is added after the plan does not run": {
    stacks: [{}],
    steps: [
      { do: "plan" },
      { do: "edit", stack: "net", feature: "before_apply", to: "migrate" },
      { do: "apply plans" },
    ],
  },
  "a file that is generated only after the plan is not applied": {
    stacks: [{}],
    steps: [{ do: "plan" }, { do: "edit", stack: "net", feature: "generate", to: "blue" }, { do: "apply plans" }],
  },
  "a new apply hook makes a stack pending": {
    stacks: [{}],
    steps: [{ do: "apply" }, { do: "edit", stack: "net", feature: "before_apply", to: "seed" }],
  },
  "a retry runs with the env_vars that its receipt records": {
    stacks: [{}, { env_vars: "output", retry: "on" }],
    steps: [{ do: "apply", mishap: "the tool is throttled while its dependency is replaced", victim: "db" }],
  },
};
