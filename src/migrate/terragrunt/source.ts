import { diagnosticsOf } from "../../core/diagnostics.ts";
import type { Value } from "../../core/values.ts";
import { readSource as readKnown } from "../../terragrunt/source.ts";
import { findGap, needed, Residual, Stuck, Template, text } from "../symbolic/term.ts";

/** Downloads a module address, and gives the folder that it names. Throws if it can't. */
export type Download = (address: string) => Promise<string>;

export type Source =
  { readonly kind: "local"; readonly dir: string } | { readonly kind: "remote"; readonly address: Value };

/** Reads a `source` of Terragrunt's, as written in the folder `from`. */
export function readSource(source: Value, from: string): Source {
  if (!(needed(source) instanceof Residual)) return readKnown(text(source), from);
  const [head] = source instanceof Template ? source.operands : [];
  if (typeof head === "string" && readKnown(head, from).kind === "remote") return { kind: "remote", address: source };
  throw (
    findGap(source) ?? new Stuck("this source is only known during a run: give its variables with --assume NAME=VALUE")
  );
}

/** A download that fails costs only its own unit, so the cause is an answer. */
export async function fetchSource(address: Value, download: Download): Promise<{ dir: string } | { problem: string }> {
  if (typeof address !== "string") return { problem: "its address is only known during a run" };
  try {
    return { dir: await download(address) };
  } catch (thrown) {
    return { problem: diagnosticsOf(thrown)[0]?.message.split("\n")[0] ?? "" };
  }
}
