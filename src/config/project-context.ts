import { isAbsolute, relative } from "node:path";
import pLimit from "p-limit";
import { Credential } from "../core/credentials.ts";
import { Masker } from "../core/masker.ts";
import { cached } from "../core/once.ts";
import { SHORTEST } from "../core/printed-forms.ts";
import { leaves, textOf, type Value } from "../core/values.ts";
import type { LoadOptions } from "./model.ts";
import type { Schemas } from "./schema.ts";
import { parseYamlValue } from "./yaml.ts";

/** What all the environments and stacks of a loaded project share. */
export class ProjectContext {
  /** Evaluates one stack's `enabled` at a time, so that stacks which ask about each other can't deadlock. */
  readonly enabledTurn = pLimit(1);
  /** Knows the credentials that release values have read, and no others. */
  readonly releaseMasker = new Masker();
  private readonly credentials = new Set<string>();
  private readonly parsed = new Map<string, Value>();

  constructor(
    readonly options: LoadOptions,
    readonly name: string,
    readonly schemas: Schemas,
  ) {}

  /** Makes a path under `project.dir` relative, so that it is the same in every checkout. */
  fromRoot(path: string): string {
    const { root } = this.options;
    return isAbsolute(path) && `${path}/`.startsWith(`${root}/`) ? relative(root, path) || "." : path;
  }

  /** Tells the masker of a credential. */
  hide(credential: Credential): void {
    this.credentials.add(textOf(credential) ?? "");
    this.options.onSecret(credential);
  }

  /** The texts in a result that reveal a credential without containing it, such as a part of it or its upper case. */
  derivedCredentials(operands: readonly Value[], result: Value): Credential[] {
    if (this.credentials.size === 0) return [];
    const known = [...this.credentials].filter((text) => text.length >= SHORTEST);
    const holds = (value: Value): boolean => typeof value === "string" && known.some((text) => value.includes(text));
    // What is cut out of a longer text, such as an address, is seldom part of the credential in it.
    const whole = operands.some((value) => typeof value === "string" && this.credentials.has(value));
    if (!whole && (typeof result !== "string" || !operands.some(holds))) return [];
    const bare = leaves(result).filter((leaf) => typeof leaf === "string" && leaf.length >= SHORTEST && !holds(leaf));
    return bare.map((text) => new Credential(text));
  }

  /** A data file that every stack reads is parsed once. */
  parseYaml(text: string): Value {
    return cached(this.parsed, text, () => parseYamlValue(text));
  }
}
