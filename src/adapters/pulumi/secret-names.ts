import { readFile } from "node:fs/promises";
import { failure } from "../../core/diagnostics.ts";
import { leaves } from "../../core/values.ts";
import type { ResolvedStack } from "../contract/index.ts";
import { listFiles } from "../source-files.ts";
import type { ResourceStep } from "./events.ts";
import { secretTextsIn } from "./secret-texts.ts";

/** A shorter secret in a name, such as the user `admin`, is most likely there by chance. */
export const SHORTEST_DISTINCT = 8;

/** Refuses a secret in a new resource's name. The name is part of its URN, which can't be encrypted. */
export async function refuseSecretNames(
  steps: readonly ResourceStep[],
  stack: ResolvedStack,
  dir: string,
): Promise<void> {
  const created = steps.filter(({ op }) => op === "create");
  const known = [stack.id, ...leaves(stack.inputs).filter((leaf) => typeof leaf === "string")];
  for (const [input, value] of Object.entries(stack.inputs)) {
    for (const secret of secretTextsIn(value).filter(({ length }) => length >= SHORTEST_DISTINCT)) {
      const step = created.find(({ urn }) => urn.split("::").slice(3).join("::").includes(secret));
      if (step === undefined || known.some((text) => text.includes(secret))) continue;
      // A text that is in the stack's name, the project's name or the program's code is public anyway.
      if (step.urn.split("::", 2).join().includes(secret) || (await occursIn(dir, secret))) continue;
      const message = `the name of a new ${step.type} holds the secret input "${input}", and Pulumi's state keeps names in clear`;
      throw failure("pulumi-secret-name", message, {
        at: stack.positionOf(["inputs", input]),
        hint: "name the resource after something that is not secret",
      });
    }
  }
}

async function occursIn(dir: string, text: string): Promise<boolean> {
  for (const file of await listFiles(dir)) if ((await readFile(file)).includes(text)) return true;
  return false;
}
