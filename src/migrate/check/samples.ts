import { failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { field, isMap, Unknown, type Value } from "../../core/values.ts";
import { builtIn, define, invalid } from "../../hcl/index.ts";
import type { OutputRequest, ReadingOptions } from "../../terragrunt/reading.ts";
import { callArguments, residuals } from "../symbolic/term.ts";
import { isTranslated } from "../terragrunt/functions.ts";

const SAMPLE_ACCOUNT = "000000000000";

export type SampleEnvironment = ReadonlyMap<string, string>;

/**
 * Environment variables for both readings of some settings. Those that have a default stay unset, so that the default is
 * checked. The real ones are not looked at, so no message can show one.
 */
export function sampleEnvironment(settings: Value, assumed: ReadonlyMap<string, string>): SampleEnvironment {
  const needed = [...residuals(settings)].flatMap((item) => {
    const [name, fallback] = callArguments(item, "getenv") ?? [];
    if (typeof name !== "string" || fallback !== undefined) return [];
    return [[name, `sample-${name.toLowerCase().replaceAll("_", "-")}`] as const];
  });
  return new Map([...needed, ["AWS_ACCOUNT_ID", SAMPLE_ACCOUNT], ...assumed]);
}

/** Outputs for both readings of one unit: its mocks, or else a text that names the output. */
export class SampleOutputs {
  readonly #given = new Map<string, Map<string, Value>>();

  /** Where samples turn out to be of the wrong type, a second try has only unknown outputs. */
  constructor(private readonly areKnown: boolean) {}

  async ask({ dir, key, mocks }: OutputRequest): Promise<Value> {
    if (key === undefined || !this.areKnown) return new Unknown();
    const all = await mocks();
    const given = cached(this.#given, dir, () => new Map<string, Value>());
    const count = [...this.#given.values()].reduce((sum, { size }) => sum + size, 0);
    return cached(given, key, () => (isMap(all) ? field(all, key) : undefined) ?? `sample-${key}-${count}`);
  }

  /** What the direct reading was given. */
  recall(dir: string, key: string | undefined): Value {
    return (key === undefined ? undefined : this.#given.get(dir)?.get(key)) ?? new Unknown();
  }
}

/** Reads a unit as a run does, but with samples in place of all that lies outside the repository. */
export function sampleReading(environment: SampleEnvironment, outputs: SampleOutputs, account: string): ReadingOptions {
  const getEnv = define(["string", "string?"], ([name, fallback]) => {
    const value = environment.get(name) ?? fallback;
    if (value === undefined) throw invalid(`the environment variable ${name} is not set`);
    return value;
  });
  return {
    outputs: (request) => outputs.ask(request),
    functions: (name, { call, reading }) => {
      if (name === "get_env") return getEnv;
      if (name === "get_aws_account_id") return () => account;
      if (name === "sops_decrypt_file") return () => new Unknown([], true);
      if (name === "abspath") {
        const files = { ...reading.files, cwd: reading.dir };
        return (args, from) => builtIn(name)?.(args, { ...from, scope: { ...from.scope, files } }) ?? null;
      }
      if (call === undefined || isTranslated(name)) return undefined;
      return () => {
        throw failure("untranslated", `a migration doesn't call ${name}()`);
      };
    },
  };
}
