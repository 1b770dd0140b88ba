import { error, Failure, failure } from "../../core/diagnostics.ts";
import { field, hasSecret, hasUnknown } from "../../core/values.ts";
import type { Job } from "../contract/index.ts";
import { manifestsIn } from "../kubernetes/manifests.ts";
import type { Manifest } from "../kubernetes/objects.ts";
import { buildKustomization } from "./kustomize.ts";
import { inputsNamed, substitute } from "./placeholders.ts";
import { documentsOf, isKustomization, type Source, templatesOf } from "./source.ts";

/** `validate` may have unknown inputs. The objects that depend on them are then left out. */
export async function loadManifests(source: Source, job: Job): Promise<Manifest[]> {
  if (source.manifests.length === 0) {
    throw failure("no-manifests", "the stack's source has no .yaml, .yml or .json file", {
      at: job.stack.positionOf(["source"]),
      hint: "to remove all of a stack's objects, destroy it",
    });
  }
  const uses = templatesOf(source).flatMap((template) => inputsNamed(template).map((name) => ({ name, ...template })));
  const missing = uses
    .filter(({ name }) => field(job.stack.inputs, name) === undefined)
    .map(({ name, at }) =>
      error("missing-input", `inputs.${name} has no value`, { at, hint: `set "${name}" in the stack's inputs` }),
    );
  if (missing.length > 0) throw new Failure(missing);

  if (source.kind === "kustomization") {
    if (hasUnknown(job.stack.inputs)) return [];
    const secret = hasSecret([...source.generated.values()]);
    return (await buildKustomization(source, job)).flatMap((value) => manifestsIn(value, secret));
  }
  const nested = source.manifests.find(isKustomization);
  if (nested) {
    throw failure("bad-manifest", `${nested.name} is a kustomization, in a folder of plain manifests`, {
      hint: "make its folder the stack's source, or add a kustomization.yaml at the top",
    });
  }
  return source.manifests.flatMap((file) =>
    documentsOf(file).flatMap((document) =>
      manifestsIn(substitute(document, job.stack.inputs), file.secret, document.at),
    ),
  );
}
