import { readFile } from "node:fs/promises";
import { failure } from "../../core/diagnostics.ts";
import { leaves } from "../../core/values.ts";
import type { Job } from "../adapter.ts";
import { listFiles } from "../source-files.ts";
import type { Step } from "./events.ts";
import { secretTextsIn } from "./secret-texts.ts";

/** A shorter secret in a name, such as the user `admin`, is most likely there by chance. */
const SHORTEST = 8;

/** A resource's name is part of its URN, which nothing can encrypt. */
export async function refuseSecretNames(
  steps: readonly Step[],
  job: Pick<Job, "id" | "inputs" | "positionOf">,
  programDir: string,
): Promise<void> {
  const created = steps.filter(({ op }) => op === "create");
  const known = [job.id, ...leaves(job.inputs).filter((leaf) => typeof leaf === "string")];
  for (const [input, value] of Object.entries(job.inputs)) {
    for (const secret of secretTextsIn(value).filter(({ length }) => length >= SHORTEST)) {
      const step = created.find(({ urn }) => urn.split("::").slice(3).join("::").includes(secret));
      if (step === undefined || known.some((text) => text.includes(secret))) continue;
      // The stack's and project's names, and the program's own text, are in the open anyway.
      if (step.urn.split("::", 2).join().includes(secret) || (await standsIn(programDir, secret))) continue;
      const message = `the name of a new ${step.type} holds the secret input "${input}", and Pulumi's state keeps names in clear`;
      throw failure("pulumi-secret-name", message, {
        at: job.positionOf(["inputs", input]),
        hint: "name the resource after something that is not secret",
      });
    }
  }
}

async function standsIn(dir: string, text: string): Promise<boolean> {
  for (const file of await listFiles(dir)) if ((await readFile(file)).includes(text)) return true;
  return false;
}
