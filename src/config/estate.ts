import { isAbsolute, relative } from "node:path";
import pLimit from "p-limit";
import { kept } from "../core/once.ts";
import type { Fulfil } from "../core/requests.ts";
import type { Value } from "../core/values.ts";
import type { MergedEnvironment } from "./environment.ts";
import type { LoadOptions, ToolSchema } from "./model.ts";
import type { Schemas } from "./schema.ts";
import type { MergedStack } from "./stack.ts";
import { parseYamlValue } from "./yaml.ts";

/** What all the environments and stacks of a loaded project share. */
export class Estate {
  readonly root: string;
  readonly tools: readonly ToolSchema[];
  readonly fulfil: Fulfil;
  readonly onSecret: (secret: Value) => void;
  readonly environments = new Map<string, MergedEnvironment>();
  readonly stacks = new Map<string, MergedStack>();
  /** Stacks ask whether others are enabled. Taking turns lets each be evaluated once, with no deadlock in a loop. */
  readonly enabledTurn = pLimit(1);
  private readonly parsed = new Map<string, Value>();

  constructor(
    options: LoadOptions,
    readonly name: string,
    readonly schemas: Schemas,
  ) {
    this.root = options.root;
    this.tools = options.tools;
    this.fulfil = options.fulfil;
    this.onSecret = options.onSecret;
  }

  /** A path that was built on `project.dir`, as it would be in any checkout. */
  fromRoot(path: string): string {
    return isAbsolute(path) && `${path}/`.startsWith(`${this.root}/`) ? relative(this.root, path) || "." : path;
  }

  /** A data file that every stack reads is parsed once. */
  parseYaml(text: string): Value {
    return kept(this.parsed, text, () => parseYamlValue(text));
  }
}
