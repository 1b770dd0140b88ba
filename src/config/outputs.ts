import { failure, type Position } from "../core/diagnostics.ts";
import type { Request } from "../core/requests.ts";
import type { Value } from "../core/values.ts";
import { type Datum, Namespace } from "../expr/datum.ts";
import { hasKey } from "../expr/evaluate.ts";
import type { MergedEnvironment } from "./environment.ts";

export interface OutputReference {
  /** The id of an enabled stack. */
  readonly stack: string;
  /** Undefined for all of its outputs. */
  readonly key?: string;
  /** With this, the answer is the map of all outputs, of which only `key` matters. */
  readonly optional?: boolean;
  readonly at: Position;
}

export type OutputReader = (reference: OutputReference) => Promise<Value>;

export function requestFor({ stack, key, optional }: OutputReference): Request {
  return key === undefined || optional ? { kind: "output", stack } : { kind: "output", stack, key };
}

class StackOutputs extends Namespace {
  constructor(
    private readonly read: OutputReader,
    private readonly reference: OutputReference,
  ) {
    super();
  }

  get(key: string): Promise<Datum> {
    return this.read({ ...this.reference, key });
  }

  async has(key: string): Promise<Value> {
    return hasKey(await this.read({ ...this.reference, key, optional: true }), key);
  }

  whole(): Promise<Value> {
    return this.read(this.reference);
  }
}

/** `outputs`, as the expression at one position sees it. */
export class AllOutputs extends Namespace {
  constructor(
    private readonly environment: MergedEnvironment,
    private readonly read: OutputReader,
    private readonly at: Position,
  ) {
    super();
  }

  async get(name: string): Promise<Datum> {
    return new StackOutputs(this.read, { stack: await this.environment.enabledId(name, this.at), at: this.at });
  }

  async has(name: string): Promise<Value> {
    return (await this.environment.find(name)?.enabled()) ?? false;
  }

  async whole(): Promise<Value> {
    throw failure(
      "computed-stack",
      '"outputs" needs the name of a stack, and that can\'t come from an output or a secret',
      {
        hint: "write outputs.NAME.KEY, or compute the name from vars",
      },
    );
  }
}
