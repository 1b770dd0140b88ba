import { failure } from "../core/diagnostics.ts";
import type { ValuePath } from "../core/values.ts";
import { attempt } from "../host/expected.ts";

const STEP = /(?:^|(?<!^)\.)([^.[\]\s"']+)|\[(\d+)\]|\["((?:[^"\\]|\\.)*)"\]|\['([^']*)'\]/gy;

/** Reads what `formatPath` writes. */
export function parsePath(text: string): ValuePath {
  const steps = [...text.matchAll(STEP)];
  const stepOf = ([, name, index, double, single]: RegExpMatchArray): string | number =>
    index === undefined ? (name ?? single ?? JSON.parse(`"${double}"`)) : Number(index);
  // Parsing a quoted key fails for a wrong escape.
  const path = text !== "" && steps.map(([whole]) => whole).join("") === text && attempt(() => steps.map(stepOf));
  if (path) return path;
  throw failure("invalid-path", `"${text}" is not a path`, {
    hint: 'write it like inputs.tags.env, inputs.ports[0] or labels["app.kubernetes.io/name"]',
  });
}
