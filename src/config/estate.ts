import { isAbsolute, relative } from "node:path";
import pLimit from "p-limit";
import { Credential } from "../core/credentials.ts";
import { Masker } from "../core/masker.ts";
import { cached } from "../core/once.ts";
import { SHORTEST } from "../core/printed-forms.ts";
import type { Fulfil } from "../core/requests.ts";
import { leaves, textOf, type Value } from "../core/values.ts";
import type { MergedEnvironment } from "./environment.ts";
import type { BackendSchema, CloudSchema, LoadOptions, ToolSchema } from "./model.ts";
import type { Schemas } from "./schema.ts";
import type { MergedStack } from "./stack.ts";
import { parseYamlValue } from "./yaml.ts";

/** What all the environments and stacks of a loaded project share. */
export class Estate {
  readonly root: string;
  readonly tools: readonly ToolSchema[];
  readonly clouds: readonly CloudSchema[];
  readonly backends: readonly BackendSchema[];
  readonly fulfil: Fulfil;
  readonly onSecret: (secret: Value) => void;
  readonly environments = new Map<string, MergedEnvironment>();
  readonly stacks = new Map<string, MergedStack>();
  /** Stacks ask whether others are enabled. Taking turns lets each be evaluated once, with no deadlock in a loop. */
  readonly enabledTurn = pLimit(1);
  /** Knows the credentials that release values have read, and no others. */
  readonly releaseMasker = new Masker();
  private readonly credentials = new Set<string>();
  private readonly parsed = new Map<string, Value>();

  constructor(
    options: LoadOptions,
    readonly name: string,
    readonly schemas: Schemas,
  ) {
    this.root = options.root;
    this.tools = options.tools;
    this.clouds = options.clouds;
    this.backends = options.backends;
    this.fulfil = options.fulfil;
    this.onSecret = options.onSecret;
  }

  /** A path that was built on `project.dir`, as it would be in any checkout. */
  fromRoot(path: string): string {
    return isAbsolute(path) && `${path}/`.startsWith(`${this.root}/`) ? relative(this.root, path) || "." : path;
  }

  /** Has a credential hidden from now on. */
  hide(credential: Credential): void {
    this.credentials.add(textOf(credential) ?? "");
    this.onSecret(credential);
  }

  /** The texts in a result that give a credential away without holding it: a part of it, or another case. */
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
