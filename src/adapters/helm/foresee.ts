import { type Failure, ignoreFailure } from "../../core/diagnostics.ts";
import { SHORTEST } from "../../core/printed-forms.ts";
import { canonical } from "../../core/stored-value.ts";
import { hasSecret, hasUnknown, type Leaf, Secret, someLeaf, textOf, type Value } from "../../core/values.ts";
import type { DriverHost } from "../contract/index.ts";
import { typeOf } from "../kubernetes/objects.ts";
import { renderTwice } from "../kubernetes/render-twice.ts";
import { refuseUnknownShape } from "../kubernetes/unknowns.ts";
import { mapAt } from "../value-at.ts";
import type { ChartObject } from "./objects.ts";
import { isMistakeInFiles, type Renderer, type RenderOptions } from "./renderer.ts";
import { refuseShownSecrets } from "./shown-secrets.ts";
import { decodedSecrets, withOtherSecrets, withStandIns } from "./values.ts";
import { differing, type FieldTest, withRandomFields, withSecrets } from "./variation.ts";

/** Renders one stack's chart in one way: against its cluster, or with what is known of that. */
export interface Way {
  readonly host: DriverHost;
  readonly renderer: Renderer;
  readonly options: RenderOptions;
}

/**
 * The objects that an install or upgrade would apply, with what is secret or unknown marked. `rendered` is a render of
 * these inputs with their stand-ins, if there is one already.
 * Throws `CannotPreview` if unknown inputs decide more than the values of fields.
 */
export async function foresee(way: Way, inputs: Value, rendered?: readonly ChartObject[]): Promise<ChartObject[]> {
  const { renderer, options } = way;
  if (!hasUnknown(inputs)) {
    const first = rendered ?? (await renderer.render(inputs, options)).objects;
    const again = await renderer.render(inputs, options);
    return withRandomFields(
      concealed(way.host, first, await secretFields(way, inputs, first)),
      differing(first, again.objects),
    );
  }
  await renderer.checkKnownValues(inputs, options);
  let latest: readonly ChartObject[] = [];
  const bodies = await renderTwice(async (standIn) => {
    const [filled, madeUp] = [standIn(inputs), { ...options, madeUp: true }];
    const { objects } = await renderer.render(filled, madeUp);
    latest = concealed(way.host, objects, await secretFields({ ...way, options: madeUp }, filled, objects));
    return latest.map(({ body }) => body);
  }, mayBeForPlaceholders);
  for (const body of bodies) refuseUnknownShape(body);
  const previewed = latest.map((object, index) => ({ ...object, body: mapAt(bodies[index]) }));
  if (rendered === undefined) return previewed;
  // The random fields are unknown already. Telling them apart lets the plan warn that they will be made anew.
  const again = await renderer.render(withStandIns(inputs), { ...options, madeUp: true });
  return withRandomFields(previewed, differing(rendered, again.objects));
}

function mayBeForPlaceholders(problem: Failure): boolean {
  return (
    !isMistakeInFiles(problem) &&
    problem.diagnostics.every(({ code }) => code === "tool-failed" || code === "bad-manifest")
  );
}

/** Finds the fields that are derived from a secret input, such as its checksum, which no search for its text would. */
export async function secretFields(
  { host, renderer, options }: Way,
  inputs: Value,
  rendered: readonly ChartObject[],
): Promise<FieldTest> {
  if (!hasSecret(inputs)) return () => false;
  host.addSecret(decodedSecrets(inputs));
  // Helm's messages would quote the made-up secrets, which have the form of the real ones.
  const other = await renderer
    .render(withOtherSecrets(inputs), { ...options, madeUp: true, silent: true })
    .catch(ignoreFailure);
  // A chart that parses a secret may refuse a made-up one.
  if (!other) return (_key, _path, leaf) => mayComeFrom(inputs, textOf(leaf));
  refuseShownSecrets(host, rendered, other.objects);
  return differing(rendered, other.objects);
}

/** Marks those fields, and any that holds the text of a secret. The server's messages may quote a Secret's data. */
export function concealed(host: DriverHost, objects: readonly ChartObject[], isSecret: FieldTest): ChartObject[] {
  for (const { ref, body } of objects) if (typeOf(ref) === "Secret") host.addSecret(mapAt(body, "data"));
  return withSecrets(objects, (key, path, leaf = null) => isSecret(key, path, leaf) || hasSecret(host.conceal(leaf)));
}

/** Whether a text is a digest, or a part of a secret input. */
function mayComeFrom(inputs: Value, text = ""): boolean {
  const holdsIt = (leaf: Leaf): boolean =>
    leaf instanceof Secret && canonical(leaf).includes(JSON.stringify(text).slice(1, -1));
  return /[\da-f]{32}|\$2[aby]\$/.test(text) || (text.length >= SHORTEST && someLeaf(inputs, holdsIt));
}
