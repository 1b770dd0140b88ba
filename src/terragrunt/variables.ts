import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { Failure, failure, type Position } from "../core/diagnostics.ts";
import { stringifyJson } from "../core/json.ts";
import {
  field,
  hasSecret,
  hasUnknown,
  isList,
  isMap,
  mapLeaves,
  markSecret,
  reveal,
  Secret,
  sortedEntries,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  waitsFor,
} from "../core/values.ts";
import { parseExpression } from "../hcl/index.ts";
import { readIfThere } from "../host/files.ts";
import type { Option } from "./arguments.ts";
import type { Config } from "./config.ts";
import type { Declarations } from "./module.ts";
import { constant, readVariableFile } from "./variable-file.ts";
import { type FileText, isOurs, type WorkFolder, WRITE_EARLY } from "./work-folder.ts";

/** Something that sets a variable over the unit's `inputs`. */
export interface Override {
  readonly value: Value;
  readonly at: Position;
  readonly origin: "auto.tfvars" | "-var-file" | "-var";
}

/** The value of each variable as the tool would get it under Terragrunt, where `inputs` are the weakest of all. */
export class Variables {
  /** For each variable, weakest first. */
  readonly overrides = new Map<string, Override[]>();
  /** The variable files outside the work folder. */
  readonly files: string[] = [];
  /** The text of each variable file, by the name that the tool would open. Undefined for one that is not there. */
  readonly read = new Map<string, string | undefined>();
  /** Set where a variable file waits for an output, and so may set any variable. */
  #open?: Unknown;
  /** The variables that only a file in the work folder sets, which the tool would not load by itself. */
  readonly #onlyHere = new Set<string>();

  private constructor(
    private readonly config: Config,
    private readonly folder: WorkFolder,
    private readonly declarations: Declarations,
    /** The tool's environment. */
    private readonly env: ValueMap,
  ) {}

  static async open(
    config: Config,
    folder: WorkFolder,
    declarations: Declarations,
    given: { readonly options: readonly Option[] | Unknown; readonly env: ValueMap },
  ): Promise<Variables> {
    const variables = new Variables(config, folder, declarations, given.env);
    for (const name of loadedByTool(folder.names())) {
      const file = folder.read(name);
      variables.read.set(name, textOf(file.text));
      await variables.#readFile(name, file, "auto.tfvars");
    }
    if (given.options instanceof Unknown) variables.#open = given.options;
    else for (const option of given.options) await variables.#take(option);
    return variables;
  }

  /** The variables that need to be given to the tool. `declared` is undefined where any name may be one. */
  async names(declared: ReadonlySet<string> | undefined): Promise<string[]> {
    const { names, open } = await this.config.inputs().names();
    const any = open.length > 0 || this.#open ? (declared ?? []) : [];
    // The engine would put a `TF_VAR_*` over a file.
    const contested = [...this.overrides.keys()].filter(
      (name) => this.#onlyHere.has(name) || this.#inEnvironment(name),
    );
    return [...new Set([...names, ...any, ...contested])].filter((name) => declared?.has(name) ?? true);
  }

  /** Undefined leaves the variable to the environment, or to its default. */
  async value(name: string): Promise<Value | undefined> {
    if (this.#open) return this.#open;
    const overrides = this.overrides.get(name) ?? [];
    const top = overrides.at(-1);
    if (top) return top.value;
    const cell = await this.config.inputs().cell(name);
    const value = await cell?.value();
    // Terragrunt writes null inputs to a variable file, which goes over the environment.
    if (cell === undefined || value === undefined || reveal(value) === null) return value && null;
    return this.#inEnvironment(name) ? undefined : this.#received(name, value, cell.at);
  }

  /** Fails where a hook has since written a variable file in `dir`, the module's copy, that would have changed the values. */
  async checkUnchanged(dir: string, at: Position): Promise<void> {
    const automatic = loadedByTool(readdirSync(dir).sort());
    const given = await this.names(undefined);
    for (const name of new Set([...this.read.keys(), ...automatic])) {
      const text = readIfThere(resolve(dir, name))?.toString();
      if (text === undefined || text === this.read.get(name) || isOurs(name)) continue;
      const sets = Object.keys(await readVariableFile(text, name));
      if (automatic.includes(name) && !sets.some((key) => given.includes(key) || this.#inEnvironment(key))) continue;
      throw failure("unsupported-unit", `a hook wrote ${name} after the unit's variables were read`, {
        at,
        hint: WRITE_EARLY,
      });
    }
  }

  #inEnvironment(name: string): boolean {
    return (field(this.env, `TF_VAR_${name}`) ?? null) !== null;
  }

  /** Terragrunt passes an input as text, with JSON for all but a string. The variable's type decides what becomes of that. */
  async #received(name: string, value: Value, at: Position): Promise<Value> {
    const reads = this.declarations.variables.get(name) ?? "scalar";
    if (reads === "scalar" || value instanceof Unknown) return value;
    if (reads === "expression" && typeof reveal(value) !== "string") return unescaped(value);
    if (hasUnknown(value)) return new Unknown(waitsFor(value), hasSecret(value));
    const text = asEnvironmentText(reveal(value));
    const received = reads === "text" ? text : await parseValue(name, text, at);
    return hasSecret(value) ? markSecret(received) : received;
  }

  async #take({ name, value = "", at, optional }: Option): Promise<void> {
    const text = textOf(value) ?? "";
    if (name === "var") {
      const [, key, given = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
      if (key === undefined) throw failure("invalid-unit", "-var needs NAME=VALUE", { at });
      const received = this.declarations.variables.get(key) === "expression" ? await parseValue(key, given, at) : given;
      this.#set(key, { value: hasSecret(value) ? markSecret(received) : received, at, origin: "-var" }, true);
    }
    if (name !== "var-file") return;
    const file = await this.folder.find(text, this.config.reading);
    this.read.set(text, file && textOf(file.text));
    if (file?.outside) this.files.push(file.outside);
    if (file) await this.#readFile(text, file, "-var-file", file.outside === undefined);
    else if (!optional)
      throw failure("missing-file", `the variable file ${text} does not exist`, { at, hint: WRITE_EARLY });
  }

  async #readFile(name: string, file: FileText, origin: Override["origin"], onlyHere = false): Promise<void> {
    if (file.text instanceof Unknown) {
      this.#open = file.text;
      return;
    }
    const assignments = await readVariableFile(textOf(file.text) ?? "", file.generated ? name : file.at.file).catch(
      (thrown: unknown) => {
        if (!file.generated || !(thrown instanceof Failure)) throw thrown;
        throw failure("module-syntax", `the generated file ${name} is not a valid variable file`, { at: file.at });
      },
    );
    for (const [key, { value, at }] of Object.entries(assignments)) {
      const override = {
        value: hasSecret(file.text) ? markSecret(value) : value,
        at: file.generated ? file.at : at,
        origin,
      };
      this.#set(key, override, onlyHere);
    }
  }

  #set(name: string, override: Override, onlyHere: boolean): void {
    this.overrides.set(name, [...(this.overrides.get(name) ?? []), override]);
    if (onlyHere) this.#onlyHere.add(name);
  }
}

/** The variable files that the tool loads by itself, weakest first. */
function loadedByTool(names: readonly string[]): string[] {
  return [/^terraform\.tfvars(\.json)?$/, /\.auto\.tfvars(\.json)?$/].flatMap((form) =>
    names.filter((name) => form.test(name)),
  );
}

/** The tool reads the strings in a list or a map as HCL, in which `$${` and `%%{` are escapes. */
function unescaped(value: Value): Value {
  return mapLeaves(value, (leaf) => {
    if (leaf instanceof Secret) return new Secret(unescaped(leaf.reveal()));
    return typeof leaf === "string" ? leaf.replace(/([$%])\1\{/g, "$1{") : leaf;
  });
}

async function parseValue(name: string, text: string, at: Position): Promise<Value> {
  try {
    return await constant(parseExpression(text, name));
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    throw failure(
      "invalid-unit",
      `the variable ${name} has no primitive type, so its text must be an expression, and this is none`,
      {
        at,
        hint: "give a list or a map, or declare the variable as a string",
      },
    );
  }
}

/** A known value as Terragrunt puts it in a `TF_VAR_*`: Go's JSON, with what HCL would expand escaped. */
export function asEnvironmentText(value: Value): string {
  if (typeof value === "string") return value;
  const sorted = (item: Value): Value => {
    if (isList(item)) return item.map(sorted);
    return isMap(item) ? Object.fromEntries(sortedEntries(item).map(([key, inner]) => [key, sorted(inner)])) : item;
  };
  const escaped = mapLeaves(value, (leaf) => (typeof leaf === "string" ? leaf.replace(/\$?\$\{/g, () => "$${") : leaf));
  return stringifyJson(sorted(escaped)).replace(
    /[<>&\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
