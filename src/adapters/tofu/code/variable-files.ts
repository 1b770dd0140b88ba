import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../../../core/json.ts";
import { cached, once } from "../../../core/once.ts";
import { field, isMap, textOf, Unknown, type ValueMap } from "../../../core/values.ts";
import { statOf } from "../../../host/files.ts";
import { hclParser } from "../../../host/hcl.ts";
import type { Variables } from "./evaluate.ts";
import { type Guesses, guessOf, HOLE } from "./guesses.ts";
import { type Parse, readAssignments } from "./native-syntax.ts";
import { constantOf, stringOf } from "./syntax.ts";

/** The variable files that the tool loads by itself from the root module's folder. */
export const AUTO_VARIABLES = /(^terraform|\.auto)\.tfvars(\.json)?$/;

/** What a stack gives to its module's variables. */
export interface Given {
  readonly inputs: ValueMap;
  /** Absolute, later over earlier. One that doesn't exist is passed over. */
  readonly varFiles: readonly string[];
}

interface RootModule {
  readonly dir: string;
  readonly generated: ValueMap;
}

/** Reads variable files. Each text is parsed once, and only when a variable's value is asked for. */
export class VariableFiles {
  readonly #parsed = new Map<string, ValueMap>();

  /** The root module's variables. Where no stack is given, each may have any value besides the module's own. */
  async valuesFor(module: RootModule, given: Given | undefined): Promise<Variables> {
    const parse = await hclParser();
    const layers = once(() => [...this.#layers(module, given?.varFiles ?? [], parse), given?.inputs ?? {}]);
    return (name, fallback): Guesses => {
      const value = layers()
        .map((layer) => field(layer, name))
        .findLast((found) => found !== undefined);
      const guesses = value === undefined ? fallback() : value === null ? [null, ...fallback()] : [guessOf(value)];
      return given ? guesses : [...guesses, HOLE];
    };
  }

  #layers({ dir, generated }: RootModule, varFiles: readonly string[], parse: Parse): ValueMap[] {
    const automatic = [...new Set([...readdirSync(dir), ...Object.keys(generated)])]
      .filter((name) => AUTO_VARIABLES.test(name) && !name.includes("/"))
      .sort()
      .sort((a, b) => Number(a.includes(".auto.")) - Number(b.includes(".auto.")));
    const read = (path: string, text = statOf(path)?.isFile() ? readFileSync(path, "utf8") : ""): ValueMap => {
      const json = path.endsWith(".json");
      return cached(this.#parsed, `${json}${text}`, () => (json ? jsonValues(text) : nativeValues(text, parse)));
    };
    return [
      ...automatic.map((name) => read(join(dir, name), textOf(field(generated, name)))),
      ...varFiles.map((path) => read(path)),
    ];
  }
}

function nativeValues(text: string, parse: Parse): ValueMap {
  const entries = readAssignments(text.replace(/^\uFEFF/, ""), parse).map(({ key, value }) => {
    const constant = constantOf(value);
    return [stringOf(key), constant === undefined ? new Unknown() : constant];
  });
  return Object.fromEntries(entries);
}

/** The tool reports a broken file, in better words. */
function jsonValues(text: string): ValueMap {
  try {
    const values = parseJson(text);
    return isMap(values) ? values : {};
  } catch {
    return {};
  }
}
