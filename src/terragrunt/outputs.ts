import { basename, dirname, resolve } from "node:path";
import { failure, type Position, suggest } from "../core/diagnostics.ts";
import {
  field,
  formatPath,
  hasSecret,
  hasUnknown,
  isList,
  isMap,
  partAt,
  reveal,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  waitsFor,
} from "../core/values.ts";
import { force, HclError, inTurn, invalid, Lazy } from "../hcl/index.ts";
import { isOn } from "./experiments.ts";
import { fieldOf, type Section } from "./layer.ts";
import type { Reading } from "./reading.ts";
import { type Component, type Repository, STACK_FILE } from "./repository.ts";

/** The folder that a `config_path`, or an entry of `paths`, names. */
export function unitFolder(from: string, path: string): string {
  const target = resolve(from, path);
  return /^terragrunt\.hcl(\.json)?$/.test(basename(target)) ? dirname(target) : target;
}

/** The units that a `config_path` stands for where it names a stack. Those of a nested stack are not among them. */
export function unitsOfStack(repository: Repository, from: string, path: string): Component[] | undefined {
  if (!isOn(repository.host, "stack-dependencies")) return undefined;
  const target = resolve(from, path);
  const components = repository.components.get(basename(target) === STACK_FILE ? dirname(target) : target);
  const units = components?.filter(({ type }) => type === "unit");
  return units?.length ? units : undefined;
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

  const members = unitsOfStack(reading.repository, from, textOf(path) ?? "");
  return members
    ? stackOutputs(reading, block, members)
    : unitOutputs(reading, block, unitFolder(from, textOf(path) ?? ""));
}

/** The outputs of each unit, under its label. A unit that has none is left out. */
function stackOutputs(reading: Reading, block: Section, members: readonly Component[]): Lazy {
  const isEmpty = (outputs: Value): boolean => isMap(outputs) && Object.keys(outputs).length === 0;
  const one = async (label: string, at: Position): Promise<Lazy> => {
    const member = members.find((candidate) => candidate.label === label);
    if (member === undefined) {
      await refuseMocks(block, [], {}, label, at);
      const labels = members.map((candidate) => candidate.label);
      throw invalid(`the stack of dependency.${block.label} has no unit "${label}"`, { hint: suggest(label, labels) });
    }
    const { attribute, whole } = unitOutputs(reading, block, member.dir, [label]);
    return new Lazy(attribute, async (where) => {
      const outputs = await whole(where);
      if (isEmpty(outputs)) throw invalid(`${reading.repository.label(member.dir)} has no outputs`);
      return outputs;
    });
  };
  const all = async (at: Position): Promise<Value> => {
    const entries = await inTurn(members, async ({ label, dir }) => {
      return [label, await force(unitOutputs(reading, block, dir, [label]), at)] as const;
    });
    const held = Object.fromEntries(entries.filter(([, outputs]) => !isEmpty(outputs)));
    await refuseMocks(block, [], held, undefined, at);
    // A unit whose outputs are not known yet may turn out to have none.
    return entries.find(([, outputs]) => outputs instanceof Unknown)
      ? new Unknown(waitsFor(held), hasSecret(held))
      : held;
  };
  return new Lazy(one, all);
}

/** `under` leads to this unit's part of the block's outputs. */
function unitOutputs(reading: Reading, block: Section, dir: string, under: readonly string[] = []): Lazy {
  const mocks = async (): Promise<Value> => partAt(await fieldOf(block, "mock_outputs"), under) ?? null;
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
      if (thrown instanceof HclError) await refuseMocks(block, under, {}, key, at);
      throw thrown;
    }
    await refuseMocks(block, under, { [key]: value }, key, at);
    return value;
  };
  const all = async (at: Position): Promise<Value> => {
    const outputs = await ask(undefined, at);
    if (!isMap(outputs)) return outputs;
    const held = Object.fromEntries(Object.entries(outputs).filter(([, value]) => reveal(value) !== null));
    await refuseMocks(block, under, held, undefined, at);
    return held;
  };
  return new Lazy(one, all);
}

async function allowsMocks(block: Section, command: string): Promise<boolean> {
  const commands = await fieldOf(block, "mock_outputs_allowed_terraform_commands");
  return !isList(commands) || commands.length === 0 || commands.includes(command);
}

/** Where Terragrunt would fill a gap in real outputs from the mocks and apply that, leaving the gap would change a value. */
async function refuseMocks(
  block: Section,
  under: readonly string[],
  held: ValueMap,
  key: string | undefined,
  at: Position,
): Promise<void> {
  const strategy =
    (await fieldOf(block, "mock_outputs_merge_strategy_with_state")) ??
    ((await fieldOf(block, "mock_outputs_merge_with_state")) === true ? "shallow" : "no_merge");
  if (strategy === "no_merge" || !(await allowsMocks(block, "apply"))) return;
  const mocks = partAt(await fieldOf(block, "mock_outputs"), under) ?? null;
  const gap = gapsIn(held, mocks, strategy === "deep_map_only").find(([first]) => key === undefined || first === key);
  if (gap === undefined) return;
  const name = `dependency.${block.label}.outputs.${formatPath([...under, ...gap])}`;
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
