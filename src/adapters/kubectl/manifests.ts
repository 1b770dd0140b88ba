import { error, Failure, failure, type Position } from "../../core/diagnostics.ts";
import { field, hasSecret, type Value } from "../../core/values.ts";
import type { Deferral, Job } from "../contract/index.ts";
import { manifestsIn } from "../kubernetes/manifests.ts";
import type { Manifest } from "../kubernetes/objects.ts";
import { renderTwice } from "../kubernetes/render-twice.ts";
import { CannotPreview } from "../kubernetes/unknowns.ts";
import { buildKustomization, mayBeForPlaceholders } from "./kustomize.ts";
import { inputsNamed, substitute } from "./placeholders.ts";
import { documentsOf, isKustomization, type Source, templatesOf } from "./source.ts";

/** With a `deferral`, unknown inputs leave some objects open, and `manifests` lacks those. */
export interface Loaded {
  readonly manifests: readonly Manifest[];
  readonly deferral?: Deferral;
}

export async function loadManifests(source: Source, job: Job): Promise<Loaded> {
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

  const manifests: Manifest[] = [];
  let deferral: Deferral | undefined;
  // A mistake in a later document is worth more than the deferral, so the rest is read all the same.
  const note = (thrown: unknown): [] => {
    if (!(thrown instanceof CannotPreview)) throw thrown;
    deferral ??= thrown.deferral;
    return [];
  };
  for (const { value, secret, at } of await withInputs(source, job).catch(note)) {
    try {
      manifests.push(...manifestsIn(value, secret, at));
    } catch (thrown) {
      note(thrown);
    }
  }
  return { manifests, deferral };
}

async function withInputs(source: Source, job: Job): Promise<{ value: Value; secret: boolean; at?: Position }[]> {
  if (source.kind === "kustomization") {
    const secret = hasSecret([...source.generated.values()]);
    const built = await renderTwice((standIn) => buildKustomization(source, job, standIn), mayBeForPlaceholders);
    return built.map((value) => ({ value, secret }));
  }
  const nested = source.manifests.find(isKustomization);
  if (nested) {
    throw failure("bad-manifest", `${nested.name} is a kustomization, in a folder of plain manifests`, {
      hint: "make its folder the stack's source, or add a kustomization.yaml at the top",
    });
  }
  return source.manifests.flatMap((file) =>
    documentsOf(file).map((one) => ({ value: substitute(one, job.stack.inputs), secret: file.secret, at: one.at })),
  );
}
