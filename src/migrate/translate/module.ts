import { join } from "node:path";
import type { Position } from "../../core/diagnostics.ts";
import { isMap, mapEntries, type Value, type ValueMap } from "../../core/values.ts";
import { type Block, type Body, blocksOf } from "../../hcl/index.ts";
import { jsonObject } from "../../terragrunt/variable-file.ts";
import { concatenate, Formula, Gap, map, orGap, Template, text } from "../symbolic/term.ts";
import type { Section } from "../terragrunt/settings.ts";
import { constant } from "../terragrunt/variable-file.ts";
import type { Unit } from "./unit.ts";
import { AUTO_VARIABLE_FILE, CODE_FILE, type WorkFolder } from "./work-folder.ts";

/** How OpenTofu reads a `TF_VAR_` variable: as it stands for a scalar type or none, else as HCL. */
export type VariableKind = "untyped" | "string" | "scalar" | "structured";

/** What the code in a work folder declares. */
export interface Module {
  /** False if some of the code couldn't be read, so that there may be more than is listed here. */
  complete: boolean;
  readonly variables: Map<string, VariableKind>;
  readonly outputs: Set<string>;
  /** The variables that `terraform.tfvars` and its like set. Those win over Terragrunt's inputs. */
  readonly preset: Set<string>;
  /** Labelled with its type. `soleIn` names an added file that holds nothing else. */
  backend?: Section & { readonly soleIn?: string };
}

export function readModule(unit: Unit, { moduleDir, added }: WorkFolder): Module {
  const { repository } = unit;
  const module: Module = {
    complete: moduleDir !== undefined,
    variables: new Map(),
    outputs: new Set(),
    preset: new Set(),
  };
  const names = new Set([...(moduleDir ? repository.list(moduleDir) : []), ...added.keys()]);
  // Override files are read last, as OpenTofu does.
  const ordered = [...names].sort((a, b) => Number(a.includes("override.")) - Number(b.includes("override.")));
  for (const name of ordered.filter(
    (path) => !path.includes("/") && (CODE_FILE.test(path) || AUTO_VARIABLE_FILE.test(path)),
  )) {
    const extra = added.get(name);
    const file = extra ? extra.origin : join(moduleDir as string, name);
    const at = file ? repository.topOf(repository.real(file)) : (extra?.at as Position);
    const problem = orGap(at, () => {
      const { source, holes } = file ? { source: repository.text(file), holes: [] } : withHoles(extra?.content ?? "");
      const parse = (): Body => repository.parseCode(source, at.file);
      if (AUTO_VARIABLE_FILE.test(name)) {
        const keys = name.endsWith(".json") ? Object.keys(jsonObject(source, at)) : parse().attributes.keys();
        for (const key of keys) module.preset.add(key);
      } else if (name.endsWith(".json")) {
        addJson(module, jsonObject(source, at), at);
      } else {
        addBody(module, parse(), { holes, at: file ? undefined : at, addedAs: extra && name });
      }
    });
    if (problem instanceof Gap) {
      module.complete = false;
      unit.note(
        `the inputs were not checked against the module, because ${name} could not be read`,
        at,
        "unread-module",
      );
    }
  }
  return module;
}

/** Generated text with a name standing in for each part that only a run knows. A name parses in and out of quotes. */
function withHoles(content: Value): { source: string; holes: Value[] } {
  const holes: Value[] = [];
  const parts = (content instanceof Template ? content.operands : [content]).map((part) => {
    const file = part instanceof Formula ? (part.facts.content?.() ?? part) : part;
    return typeof file === "string" ? file : `__hole${holes.push(file) - 1}__`;
  });
  return { source: parts.join(""), holes };
}

function fillHoles(value: Value, holes: readonly Value[]): Value {
  if (isMap(value)) return mapEntries(value, (item) => fillHoles(item, holes));
  if (typeof value !== "string") return value;
  return concatenate(
    value.split(/__hole(\d+)__/).map((piece, index) => (index % 2 ? (holes[Number(piece)] ?? "") : piece)),
  );
}

function kindOf(type: string | undefined): VariableKind {
  if (type === undefined) return "untyped";
  if (type === "string") return "string";
  return type === "number" || type === "bool" ? "scalar" : "structured";
}

function addBody(module: Module, body: Body, file: { holes: Value[]; at?: Position; addedAs?: string }): void {
  for (const { labels, attributes } of blocksOf(body, "variable")) {
    const [name = ""] = labels;
    const type = attributes.get("type")?.expression;
    if (type || !module.variables.has(name))
      module.variables.set(name, kindOf(type && (type.kind === "variable" ? type.name : "")));
  }
  for (const { labels } of blocksOf(body, "output")) module.outputs.add(labels[0] ?? "");

  const holes = Object.fromEntries(file.holes.map((hole, index) => [`__hole${index}__`, hole]));
  const settingsOf = ({ attributes, blocks }: Block): ValueMap =>
    Object.fromEntries([
      ...[...attributes].map(([key, { expression }]) => [key, fillHoles(constant(expression, holes), file.holes)]),
      ...blocks.map((block) => [block.type, settingsOf(block)]),
    ]);
  for (const settings of blocksOf(body, "terraform")) {
    const backend = settings.blocks.find(({ type }) => type === "backend" || type === "cloud");
    if (!backend) continue;
    const alone = body.blocks.length === 1 && settings.blocks.length === 1 && settings.attributes.size === 0;
    const label = backend.labels[0] ?? backend.type;
    module.backend = {
      label,
      value: settingsOf(backend),
      at: file.at ?? backend.at,
      soleIn: alone ? file.addedAs : undefined,
    };
  }
}

function addJson(module: Module, document: ValueMap, at: Position): void {
  const entries = (value: Value | undefined): [string, Value][] =>
    [value ?? []].flat().flatMap((item) => Object.entries(map(item)));
  for (const [name, block] of entries(document.variable)) {
    const type = entries(block).find(([key]) => key === "type")?.[1];
    module.variables.set(name, kindOf(type === undefined ? undefined : text(type)));
  }
  for (const [name] of entries(document.output)) module.outputs.add(name);
  for (const [, backends] of entries(document.terraform).filter(([key]) => key === "backend")) {
    for (const [label, value] of entries(backends)) module.backend = { label, value: map(value), at };
  }
}
