import pLimit from "p-limit";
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

  /** A data file that every stack reads is parsed once. */
  parseYaml(text: string): Value {
    const value = this.parsed.get(text) ?? parseYamlValue(text);
    this.parsed.set(text, value);
    return value;
  }
}

/** Does the work on the first call, and gives every call that result. */
export function once<T>(work: () => T): () => T {
  let done: { readonly result: T } | undefined;
  return () => {
    done ??= { result: work() };
    return done.result;
  };
}
