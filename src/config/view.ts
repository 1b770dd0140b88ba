import pLimit from "p-limit";
import type { z } from "zod";
import { failure, suggest } from "../core/diagnostics.ts";
import { toPlain } from "../core/json.ts";
import { cached } from "../core/once.ts";
import type { Fulfil, ReadSecret } from "../core/requests.ts";
import {
  field,
  hasSecret,
  hasUnknown,
  isMap,
  markSecret,
  Secret,
  type Value,
  type ValueMap,
  waitsFor,
} from "../core/values.ts";
import { derive, unwrap } from "../expr/datum.ts";
import { conform, defined } from "./conform.ts";
import type { Evaluator } from "./evaluator.ts";
import type { Cell } from "./merge.ts";
import type { StackSettings, StackValues, UnknownTarget } from "./model.ts";
import { inTurn } from "./nodes.ts";
import { type OutputReference, requestFor } from "./outputs.ts";
import { milliseconds, type stackShape } from "./schema.ts";
import type { StackLayers } from "./stack-layers.ts";

/** Those of `RUN_SETTINGS` that stackctl itself acts on and shows. */
const PLAIN_SETTINGS = ["reads", "retry", "timeout", "protect", "policy"] as const;
/** The settings that may use outputs, but for the inputs and the tool's block. */
export const RUN_SETTINGS = ["env_vars", "generate", "hooks", ...PLAIN_SETTINGS] as const;

type PlainSettings = { readonly [K in (typeof PLAIN_SETTINGS)[number]]?: z.infer<(typeof stackShape)[K]> };

export const onlyDefaults = (input: Cell): boolean => input.effective.every(({ role }) => role === "defaults");

function withoutUnknownTarget(
  block: Value,
  target: readonly string[],
): { block: Value; unknownTarget?: UnknownTarget } {
  const entries = isMap(block) ? Object.entries(block) : [];
  const named = Object.fromEntries(entries.filter(([key]) => target.includes(key)));
  if (!hasUnknown(named)) return { block };
  const rest = Object.fromEntries(entries.filter(([key]) => !target.includes(key)));
  return { block: rest, unknownTarget: { keys: Object.keys(named), waitsFor: waitsFor(named) } };
}

export class EvaluatedValues implements StackValues {
  private readonly evaluator: Evaluator;
  private readonly turn = pLimit(1);
  private readonly outputs = new Map<string, Map<string, Value>>();

  constructor(
    private readonly stack: StackLayers,
    private readonly fulfil: Fulfil,
    private readonly secrets?: ReadSecret,
  ) {
    this.evaluator = stack.evaluator({ kind: "live", outputs: (reference) => this.read(reference), secrets });
  }

  private async read(reference: OutputReference): Promise<Value> {
    const { stack, key, optional } = reference;
    const single = key !== undefined && !optional;
    const answer = await this.fulfil(requestFor(reference));
    const used = cached(this.outputs, stack, () => new Map<string, Value>());
    const all = single ? { [key]: answer } : unwrap(answer);
    for (const [name, value] of isMap(all) ? Object.entries(all) : []) {
      if (key === undefined || name === key) used.set(name, answer instanceof Secret ? markSecret(value) : value);
    }
    return answer;
  }

  /** Runs one evaluation at a time. The release values that the outline read count as used too. */
  private inOrder<T>(work: () => Promise<T>): Promise<T> {
    return this.turn(async () => {
      for (const [key, value] of (await this.stack.shape()).release) this.evaluator.release.set(key, value);
      return work();
    });
  }

  setting(key: string): Promise<Value | undefined> {
    return this.inOrder(() => this.stack.setting(this.evaluator, key));
  }

  toolSetting(key: string): Promise<Value | undefined> {
    return this.inOrder(async () => {
      const evaluator = this.stack.evaluator({
        kind: "live",
        outputs: (reference) => this.read(reference),
        secrets: this.secrets,
        forState: true,
      });
      return this.stack.toolSetting(evaluator, (await this.stack.shape()).tool, key);
    });
  }

  settings(target: readonly string[] = []): Promise<StackSettings | { readonly waitsFor: readonly string[] }> {
    return this.inOrder(async () => {
      const { stack, evaluator } = this;
      const { context } = stack.environment;
      const { tool } = await stack.shape();
      const entries = await inTurn([tool.name, ...RUN_SETTINGS], async (key): Promise<[string, Value][]> => {
        let value = await stack.setting(evaluator, key);
        if (key === tool.name) value ??= conform(tool.settings, {}, { path: [key], nodes: [], fallback: stack.at });
        if (value !== undefined && hasSecret(value) && PLAIN_SETTINGS.some((plain) => plain === key)) {
          throw failure("misplaced-secret", `${key} can't be a secret`, { at: stack.positionOf([key]) });
        }
        return value === undefined ? [] : [[key, value]];
      });
      const written: ValueMap = Object.fromEntries(entries.flat());
      const { block, unknownTarget } = withoutUnknownTarget(field(written, tool.name) ?? {}, target);
      const all: ValueMap = { ...written, [tool.name]: block };
      if (hasUnknown(all)) return { waitsFor: waitsFor(written) };
      const { reads = [], retry, timeout, protect = false, policy } = toPlain(all) as PlainSettings;
      const map = (key: string): ValueMap => (field(all, key) ?? {}) as ValueMap;
      return defined({
        envVars: map("env_vars"),
        generate: map("generate"),
        hooks: map("hooks") as StackSettings["hooks"],
        tool: map(tool.name),
        unknownTarget,
        reads: reads.map((glob) => context.fromRoot(glob)),
        retry: retry && {
          errors: retry.errors.map((source) => new RegExp(source)),
          attempts: retry.attempts ?? 3,
          delayMs: milliseconds(retry.delay ?? "5s"),
        },
        timeoutMs: timeout === undefined ? undefined : milliseconds(timeout),
        protect,
        policy: policy && context.fromRoot(policy),
      });
    });
  }

  inputs(declared: ReadonlySet<string> | undefined, given: ValueMap = {}): Promise<ValueMap> {
    return this.inOrder(async () => {
      const inputs = await this.evaluator.cell(["inputs"], this.stack.definitions("inputs")).section();
      // A layer that is unknown as a whole may set any input.
      const open = inputs.unknowns.length > 0;
      const names = new Set([...inputs.keys(), ...Object.keys(given), ...(open ? (declared ?? []) : [])]);
      const entries = await inTurn(names, async (name): Promise<[string, Value][]> => {
        const cell = inputs.cell(name);
        if (declared === undefined || declared.has(name)) {
          const override = field(given, name);
          return [[name, override === undefined ? await cell.value() : override]];
        }
        const written = cell.effective.findLast(
          ({ role, node }) => role !== "defaults" && !(open && node.keyAt === undefined),
        );
        if (written === undefined) return [];
        const { source } = await this.stack.outline();
        throw failure("unknown-input", `${source} has no input "${name}"`, {
          at: written.node.keyAt ?? written.node.at,
          hint: suggest(name, declared) ?? "the module declares no inputs",
          stack: this.stack.id,
        });
      });
      if (open && declared === undefined) entries.push([["*", derive("merge", inputs.unknowns)]]);
      return Object.fromEntries(entries.flat());
    });
  }

  used(): { readonly outputs: Readonly<Record<string, ValueMap>>; readonly release: ValueMap } {
    return {
      outputs: Object.fromEntries(Array.from(this.outputs, ([id, values]) => [id, Object.fromEntries(values)])),
      release: Object.fromEntries(this.evaluator.release),
    };
  }
}
