import { failure, type Position, suggest } from "../../core/diagnostics.ts";
import {
  field,
  hasSecret,
  hasUnknown,
  isMap,
  type Leaf,
  mapLeaves,
  markSecret,
  Secret,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  type ValuePath,
  waitsFor,
} from "../../core/values.ts";
import { INPUT_MARK, type Template, type YamlDocument } from "../kubernetes/documents.ts";
import type { StandIn } from "../kubernetes/render-twice.ts";
import { textAt } from "../value-at.ts";

/** An escape, a well-formed placeholder, or the start of a malformed one. */
const PLACEHOLDER = /(\$\$\{inputs\.|\$\{inputs(?:\.[\w-]+)+\}|\$\{inputs\.)/;

const MAPS_OF_TEXT = /^(labels|annotations|matchLabels|nodeSelector|commonLabels|commonAnnotations|stringData)$/;
const TEXT_FIELDS = /^(name|namespace|image|newTag)$/;

type Part = string | { readonly steps: readonly string[] };

function partsOf({ text, at }: Template): Part[] {
  return text.split(PLACEHOLDER).flatMap((piece, index): Part[] => {
    if (index % 2 === 0) return piece === "" ? [] : [piece];
    if (piece.startsWith("$$")) return [INPUT_MARK];
    if (piece.endsWith("}")) return [{ steps: piece.slice(INPUT_MARK.length, -1).split(".") }];
    throw failure("bad-placeholder", "a manifest takes only ${inputs.NAME} or ${inputs.NAME.KEY}, not an expression", {
      at,
      hint: "compute the value in the stack's inputs, or write $${inputs. for the text itself",
    });
  });
}

export function inputsNamed(template: Template): string[] {
  return partsOf(template).flatMap((part) => (typeof part === "string" ? [] : part.steps.slice(0, 1)));
}

/** A document with its inputs in place. What they bring is data, and is not searched for placeholders. */
export function substitute(document: YamlDocument, inputs: ValueMap): Value {
  const templates = new Map(document.templates.toReversed().map((template) => [template.text, template]));
  if (templates.size === 0) return document.value;
  return mapLeaves(document.value, (leaf, path) => {
    const template = typeof leaf === "string" ? templates.get(leaf) : undefined;
    return template ? fill({ ...template, path }, document, inputs) : leaf;
  });
}

export function fill(
  template: Template,
  document: YamlDocument,
  inputs: ValueMap,
  standIn: StandIn = (it) => it,
): Value {
  const parts = partsOf(template);
  const values = parts.map((part) =>
    typeof part === "string" ? part : standIn(lookUp(part.steps, inputs, template.at)),
  );
  const [only = null] = values;
  if (values.length === 1) return fit(only, template.path, textAt(document.value, "kind"));

  const texts = values.map((value) => (value instanceof Unknown ? "" : textOf(value)));
  const unfit = parts[texts.indexOf(undefined)];
  if (typeof unfit === "object") {
    throw failure("bad-placeholder", `inputs.${unfit.steps.join(".")} is null, a list or a map, so it has no text`, {
      at: template.at,
      hint: "make it the whole value, or pass it through tojson() in the stack's inputs",
    });
  }
  if (hasUnknown(values)) return new Unknown(waitsFor(values), hasSecret(values));
  return hasSecret(values) ? markSecret(texts.join("")) : texts.join("");
}

function lookUp(steps: readonly string[], inputs: ValueMap, at: Position): Value {
  let value: Value = inputs;
  let secret = false;
  for (const [index, step] of steps.entries()) {
    if (value instanceof Unknown) return value;
    if (value instanceof Secret) [value, secret] = [value.reveal(), true];
    const map: ValueMap = isMap(value) ? value : {};
    const next = field(map, step);
    if (next === undefined) {
      const keys = secret ? undefined : suggest(step, Object.keys(map));
      throw failure("missing-input", `inputs.${steps.slice(0, index + 1).join(".")} has no value`, {
        at,
        hint: index === 0 ? `set "${step}" in the stack's inputs` : keys,
      });
    }
    value = next;
  }
  return secret ? markSecret(value) : value;
}

/** Turns numbers and booleans into their text, as it was typed, where Kubernetes takes nothing but text. */
function fit(value: Value, path: ValuePath, kind: string): Value {
  const convert = (leaf: Leaf, place: ValuePath): Value => {
    if (leaf instanceof Secret) return markSecret(fit(leaf.reveal(), place, kind));
    return wantsText(place, kind) ? (textOf(leaf) ?? leaf) : leaf;
  };
  return mapLeaves(value, convert, path);
}

function wantsText(path: ValuePath, kind: string): boolean {
  const [key, parent, grandparent] = path.toReversed();
  if (typeof key === "number") return parent === "args" || parent === "command";
  if (path.length === 2 && parent === "data") return kind === "ConfigMap" || kind === "Secret";
  if (parent === "selector" && kind === "Service") return true;
  return (key === "value" && grandparent === "env") || TEXT_FIELDS.test(`${key}`) || MAPS_OF_TEXT.test(`${parent}`);
}
