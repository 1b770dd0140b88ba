import { resolve } from "node:path";
import { diagnosticsOf } from "../../core/diagnostics.ts";
import { isRemote } from "../../host/sources/index.ts";
import { needed } from "../hcl/evaluate.ts";
import { findGap, Residual, Stuck, Template, type Term, text } from "../hcl/term.ts";

/** Downloads a module address, and gives the folder that it names. Throws if it can't. */
export type Download = (address: string) => Promise<string>;

export type Source =
  { readonly kind: "local"; readonly dir: string } | { readonly kind: "remote"; readonly address: Term };

/** Reads a `source` of Terragrunt's, as written in the folder `from`. */
export function readSource(source: Term, from: string): Source {
  const [head] = source instanceof Template ? source.operands : [needed(source)];
  if (typeof head === "string" && isRemote(head) && !head.startsWith("file://")) {
    return { kind: "remote", address: source };
  }
  if (source instanceof Residual) {
    throw (
      findGap(source) ??
      new Stuck("this source is only known during a run: give its variables with --assume NAME=VALUE")
    );
  }
  return { kind: "local", dir: resolve(from, text(source).replace(/^file:\/\/|\?.*$/g, "")) };
}

/** A download that fails costs only its own unit, so the cause is an answer. */
export async function fetchSource(address: Term, download: Download): Promise<{ dir: string } | { problem: string }> {
  if (typeof address !== "string") return { problem: "its address is only known during a run" };
  try {
    return { dir: await download(address) };
  } catch (thrown) {
    return { problem: diagnosticsOf(thrown)[0]?.message.split("\n")[0] ?? "" };
  }
}
