import type { StackSettings, StackValues } from "../config/model.ts";
import { Failure } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import type { Fulfil } from "../core/requests.ts";
import { field, isMap, type Value, type ValueMap } from "../core/values.ts";
import { HclError, inTurn } from "../hcl/index.ts";
import type { Config } from "./config.ts";
import type { OutputRequest, ReadingOptions } from "./reading.ts";
import { inTurns, Resolution } from "./resolution.ts";
import { generatedFiles, hookCommands, isProtected, stackSettings, toolSettings } from "./settings.ts";

/** What a view needs of its unit. */
export interface ViewedUnit {
  open(outputs: ReadingOptions["outputs"]): Promise<Config>;
  /** The id of the unit in a folder. */
  idOf(request: OutputRequest): string;
  locator(): Promise<ValueMap>;
  /** Runs the hooks that come before the unit is read, once for the run. Undefined where it has none. */
  runEarlyHooks(): Promise<string | undefined>;
}

const SETTINGS: Readonly<Record<string, (resolution: Resolution) => Promise<Value>>> = {
  tofu: toolSettings,
  env_vars: (resolution) => resolution.envVars(),
  generate: generatedFiles,
  hooks: ({ config }) => hookCommands(config),
  protect: async ({ config }) => (await isProtected(config)) || {},
};

/** Answers a unit's requests for outputs. A missing output is an error that `try` catches, as it does in Terragrunt. */
export function askingFor(fulfil: Fulfil, idOf: ViewedUnit["idOf"]): (request: OutputRequest) => Promise<Value> {
  return (request) =>
    fulfil({ kind: "output", stack: idOf(request), key: request.key }).catch((thrown: unknown) => {
      if (!(thrown instanceof Failure)) throw thrown;
      const problems = thrown.diagnostics.map((problem) => ({ ...problem, at: problem.at ?? request.at }));
      throw problems[0]?.code === "unknown-output" ? new HclError(problems) : new Failure(problems);
    });
}

/** A unit's settings, given the outputs of its dependencies. */
export class UnitView implements StackValues {
  readonly #used = new Map<string, Map<string, Value>>();
  #use: <T>(work: (resolution: Resolution) => Promise<T>) => Promise<T>;

  constructor(
    private readonly unit: ViewedUnit,
    private readonly fulfil: Fulfil,
  ) {
    this.#use = this.#reading(false);
  }

  async setting(key: string): Promise<Value | undefined> {
    const get = field(SETTINGS, key);
    const value = get && (await this.#use(get));
    return isMap(value) && Object.keys(value).length === 0 ? undefined : value;
  }

  async toolSetting(key: string): Promise<Value | undefined> {
    if (key === "binary") return this.#use((resolution) => resolution.binary());
    return field(await this.unit.locator(), key);
  }

  async settings(): Promise<StackSettings | { readonly waitsFor: readonly string[] }> {
    const [locator, printed] = [await this.unit.locator(), await this.unit.runEarlyHooks()];
    if (printed !== undefined) this.#use = this.#reading(true);
    return this.#use(async (resolution) => {
      await resolution.config.evaluateLocals();
      return stackSettings(resolution, locator, printed ?? "");
    });
  }

  /** As in Terragrunt, an input that the module doesn't declare is no error. */
  inputs(declared: ReadonlySet<string> | undefined, given: ValueMap = {}): Promise<ValueMap> {
    return this.#use(async (resolution) => {
      await resolution.config.evaluateLocals();
      const variables = await resolution.variables();
      const names = (await variables.names(declared)).filter((name) => !Object.hasOwn(given, name));
      const entries = await inTurn(names, async (name) => [name, await variables.value(name)] as const);
      return { ...Object.fromEntries(entries.filter(([, value]) => value !== undefined)), ...given } as ValueMap;
    });
  }

  used(): { readonly outputs: Readonly<Record<string, ValueMap>>; readonly release: ValueMap } {
    const outputs = Array.from(this.#used, ([id, values]) => [id, Object.fromEntries(values)]);
    return { outputs: Object.fromEntries(outputs), release: {} };
  }

  #reading(hooksWrote: boolean): <T>(work: (resolution: Resolution) => Promise<T>) => Promise<T> {
    const ask = askingFor(this.fulfil, this.unit.idOf);
    const outputs = async (request: OutputRequest): Promise<Value> => {
      const answer = await ask(request);
      const used = cached(this.#used, this.unit.idOf(request), () => new Map<string, Value>());
      const values = request.key === undefined ? answer : { [request.key]: answer };
      for (const [name, value] of Object.entries(isMap(values) ? values : {})) used.set(name, value);
      return answer;
    };
    return inTurns(async () => new Resolution(await this.unit.open(outputs), hooksWrote));
  }
}
