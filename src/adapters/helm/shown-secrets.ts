import { failure } from "../../core/diagnostics.ts";
import { hasSecret, isList, isMap, type Value } from "../../core/values.ts";
import type { DriverHost } from "../contract/index.ts";
import type { ChartObject } from "./objects.ts";

/**
 * Refuses a secret input in an object's name or in a key. Only values can be masked, so the state and approvals would
 * hold it. `other` is a render with other secrets: a name that has the same text there has it by chance.
 */
export function refuseShownSecrets(
  host: Pick<DriverHost, "conceal">,
  rendered: readonly ChartObject[],
  other: readonly ChartObject[],
): void {
  const others = new Map(other.map((object) => [object.key, object]));
  const secretsIn = ({ ref, body }: ChartObject): number =>
    [ref.name, ref.namespace, ...keysIn(body)].filter((text) => hasSecret(host.conceal(text))).length;
  const culprit = rendered.find((object) => secretsIn(object) > secretsIn(others.get(object.key) ?? object));
  if (culprit === undefined) return;
  const message = `${culprit.template} puts a secret input into the name or a key of a ${culprit.ref.kind}`;
  throw failure("misplaced-secret", message, {
    hint: "names and keys are shown and recorded. If that input may be, pass it through reveal()",
  });
}

function keysIn(value: Value): string[] {
  if (isList(value)) return value.flatMap(keysIn);
  return isMap(value) ? Object.entries(value).flatMap(([key, item]) => [key, ...keysIn(item)]) : [];
}
