import { failure } from "../core/diagnostics.ts";
import type { ValuePath } from "../core/values.ts";

const STEP = /(?:^|(?<!^)\.)([^.[\]\s"']+)|\[(\d+)\]|\["((?:[^"\\]|\\.)*)"\]|\['([^']*)'\]/gy;

/** Reads what `formatPath` writes. */
export function parsePath(text: string): ValuePath {
  const steps = [...text.matchAll(STEP)];
  try {
    if (text !== "" && steps.map(([whole]) => whole).join("") === text) {
      return steps.map(([, name, index, double, single]) =>
        index === undefined ? (name ?? single ?? (JSON.parse(`"${double}"`) as string)) : Number(index),
      );
    }
  } catch {
    // A wrong escape between the quotes, which the message below covers.
  }
  throw failure("invalid-path", `"${text}" is not a path`, {
    hint: 'write it like inputs.tags.env, inputs.ports[0] or labels["app.kubernetes.io/name"]',
  });
}
