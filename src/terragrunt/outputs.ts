import { basename, dirname, resolve } from "node:path";
import { failure, type Position } from "../core/diagnostics.ts";
import {
  field,
  formatPath,
  hasUnknown,
  isList,
  isMap,
  reveal,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
} from "../core/values.ts";
import { HclError, invalid, Lazy } from "../hcl/index.ts";
import { fieldOf, type Section } from "./layer.ts";
import type { Reading } from "./reading.ts";

/** The folder that a `config_path`, or an entry of `paths`, names. */
export function unitFolder(from: string, path: string): string {
  const target = resolve(from, path);
  return /^terragrunt\.hcl(\.json)?$/.test(basename(target)) ? dirname(target) : target;
}

/**
 * The `outputs` of a `dependency` block, which stands in the configuration in the folder `from`. Mocks count only where
 * the block reads no state at all. Undefined means that the block has no outputs.
 */
export async function outputsOf(reading: Reading, block: Section, from: string): Promise<Value | Lazy | undefined> {
  const enabled = await fieldOf(block, "enabled");
  const mocks = (): Promise<Value> => fieldOf(block, "mock_outputs");
  if (enabled === false) return (await mocks()) ?? undefined;
  const skipped = await fieldOf(block, "skip_outputs");
  if (skipped === true) return (await allowsMocks(block, reading.command)) ? ((await mocks()) ?? undefined) : undefined;
  const path = await fieldOf(block, "config_path");
  if (hasUnknown([enabled, skipped, path])) return new Unknown();
  if (path === null) return undefined;

  const dir = unitFolder(from, textOf(path) ?? "");
  const ask = async (key: string | undefined, at: Position): Promise<Value> => {
    const value = await reading.options.outputs({ dir, key, mocks, at });
    reading.note({ about: [dir, key ?? null], value, output: { dir, key, at } });
    return value;
  };
  const one = async (key: string, at: Position): Promise<Value> => {
    let value: Value;
    try {
      value = await ask(key, at);
      // State leaves out an output that is null, so under Terragrunt `try` falls through to its default.
      if (reveal(value) === null) throw invalid(`the output "${key}" of ${reading.repository.label(dir)} is null`);
    } catch (thrown) {
      if (thrown instanceof HclError) await refuseMocks(block, {}, key, at);
      throw thrown;
    }
    await refuseMocks(block, { [key]: value }, key, at);
    return value;
  };
  const all = async (at: Position): Promise<Value> => {
    const outputs = await ask(undefined, at);
    if (!isMap(outputs)) return outputs;
    const held = Object.fromEntries(Object.entries(outputs).filter(([, value]) => reveal(value) !== null));
    await refuseMocks(block, held, undefined, at);
    return held;
  };
  return new Lazy(one, all);
}

async function allowsMocks(block: Section, command: string): Promise<boolean> {
  const commands = await fieldOf(block, "mock_outputs_allowed_terraform_commands");
  return !isList(commands) || commands.length === 0 || commands.includes(command);
}

/** Where Terragrunt would fill a gap in real outputs from the mocks and apply that, leaving the gap would change a value. */
async function refuseMocks(block: Section, held: ValueMap, key: string | undefined, at: Position): Promise<void> {
  const strategy =
    (await fieldOf(block, "mock_outputs_merge_strategy_with_state")) ??
    ((await fieldOf(block, "mock_outputs_merge_with_state")) === true ? "shallow" : "no_merge");
  if (strategy === "no_merge" || !(await allowsMocks(block, "apply"))) return;
  const mocks = await fieldOf(block, "mock_outputs");
  const gap = gapsIn(held, mocks, strategy === "deep_map_only").find(([first]) => key === undefined || first === key);
  if (gap === undefined) return;
  const name = `dependency.${block.label}.outputs.${formatPath(gap)}`;
  throw failure("mock-output", `only mock_outputs has ${name}, and a mock never reaches an apply`, {
    at,
    related: [{ note: "the mocks", at: block.fields.get("mock_outputs")?.at ?? block.at }],
    hint: "add the output to the dependency, or take it out of the mocks and give the default with try()",
  });
}

function gapsIn(held: Value, mocks: Value, deep: boolean): string[][] {
  if (!isMap(held) || !isMap(mocks)) return [];
  return Object.entries(mocks).flatMap(([key, mock]) => {
    const real = field(held, key);
    if (real === undefined) return [[key]];
    return deep ? gapsIn(reveal(real), mock, deep).map((path) => [key, ...path]) : [];
  });
}
