import { join, relative } from "node:path";
import type { Accepts } from "../config/model.ts";
import { isList, textOf, type Value, type ValueMap } from "../core/values.ts";
import { inTurn } from "../hcl/index.ts";
import { sha256 } from "../host/hashing.ts";
import { optionsFor } from "./arguments.ts";
import type { Cell } from "./cell.ts";
import type { Config } from "./config.ts";
import { Fingerprints } from "./fingerprint.ts";
import type { Section } from "./layer.ts";
import { SCALARS } from "./schema.ts";
import { CODE_FILE, LOCK_FILE, unitFiles } from "./work-folder.ts";

/** A token is a credential, and each job has another. */
const LASTING = (Object.keys(SCALARS) as (keyof typeof SCALARS)[]).filter((name) => name !== "iam_web_identity_token");

/** A unit's settings as values that are known throughout, and the same in every checkout of one commit. */
export class Comparable {
  readonly #prints: Fingerprints;

  constructor(private readonly config: Config) {
    const { root, tree } = config.reading.repository.host;
    // The folder in which Terragrunt runs a unit has a digest of the checkout's path in its name.
    const cache = /(?<=\.terragrunt-cache\/)[\w-]{27}\/[\w-]{27}/g;
    this.#prints = new Fingerprints((text) => text.replaceAll(tree, relative(root, tree) || ".").replace(cache, "*"));
  }

  /** The sections that steer the tool, which an approval binds. */
  async steering(accepts: Accepts): Promise<Readonly<Record<string, ValueMap>>> {
    const { merged } = this.config;
    const code = (await unitFiles(this.config)).filter((name) => CODE_FILE.test(name));
    return {
      inputs: await this.#inputs(accepts),
      generate: await this.#labelled(await merged.generateBlocks()),
      extra_arguments: await this.#labelled(merged.inTerraform("extra_arguments")),
      hooks: await this.#hooks(),
      unit: await this.#scalars(["terraform_binary", "iam_role"]),
      files: await this.#digests(code.map((name) => join(this.config.dir, name))),
    };
  }

  /** All that a commit can change. */
  async all(accepts: Accepts): Promise<ValueMap> {
    const { config } = this;
    const { merged } = config;
    await config.evaluateLocals();
    const steering = await this.steering(accepts);
    const rules = ["retry", "ignore"].flatMap((type) => merged.errors()?.blocks(type) ?? []);
    const own = [...(await unitFiles(config)), LOCK_FILE].map((name) => join(config.dir, name));
    return {
      ...steering,
      unit: await this.#scalars(LASTING),
      remote_state: await this.#section(await merged.remoteState()),
      exclude: await this.#section(merged.last("exclude")),
      errors: await this.#labelled(rules),
      files: await this.#digests([...own, ...(await this.#namedFiles()), ...config.reading.marked]),
    };
  }

  async #inputs(accepts: Accepts): Promise<ValueMap> {
    const inputs = this.config.inputs();
    const { names, open } = await inputs.names();
    const entries = await inTurn(names, async (name) =>
      (await accepts(name)) ? [[name, await this.#prints.of((await inputs.cell(name)) as Cell)]] : [],
    );
    const any = open.length > 0 ? { "*": await inTurn(open, (cell) => this.#prints.of(cell)) } : {};
    return { ...Object.fromEntries(entries.flat()), ...any };
  }

  /** Under the names that a stack's hooks have, such as `before_apply`, each as a list of words with its options last. */
  async #hooks(): Promise<ValueMap> {
    const hooks = new Map<string, Value[]>();
    for (const when of ["before", "after", "error"] as const) {
      for (const block of this.config.merged.inTerraform(`${when}_hook`)) {
        const { commands = null, execute = null, ...options } = await this.#section(block);
        const words = [execute, Object.keys(options).length > 0 ? options : []].flat();
        for (const command of isList(commands) ? commands : [commands]) {
          const name = `${when}_${textOf(command)}`;
          hooks.set(name, [...(hooks.get(name) ?? []), words]);
        }
      }
    }
    return Object.fromEntries(hooks);
  }

  /** The files that `extra_arguments` name by an absolute path. Any other lies in the unit's folder or the module's. */
  async #namedFiles(): Promise<string[]> {
    const all = await inTurn(["init", "plan", "apply", "destroy"], (command) => optionsFor(this.config, command));
    const options = all.flatMap((found) => (Array.isArray(found) ? found : []));
    return options.flatMap(({ value }) => (textOf(value)?.startsWith("/") ? (textOf(value) as string) : []));
  }

  async #scalars(names: readonly (keyof typeof SCALARS)[]): Promise<ValueMap> {
    const cells = await inTurn(names, async (name) => [name, await this.config.merged.scalar(name)] as const);
    return this.#cells(cells.flatMap(([name, cell]) => (cell ? [[name, cell] as const] : [])));
  }

  async #labelled(sections: readonly Section[]): Promise<ValueMap> {
    return Object.fromEntries(await inTurn(sections, async (block) => [block.label, await this.#section(block)]));
  }

  #section(section: Section | undefined): Promise<ValueMap> {
    return this.#cells([...(section?.fields ?? [])]);
  }

  async #cells(cells: readonly (readonly [string, Cell])[]): Promise<ValueMap> {
    return Object.fromEntries(await inTurn(cells, async ([name, cell]) => [name, await this.#prints.of(cell)]));
  }

  async #digests(paths: readonly string[]): Promise<ValueMap> {
    const { dir, reading } = this.config;
    const entries = await inTurn(paths, async (path) => {
      const bytes = await reading.files.read(path);
      return bytes ? [[relative(dir, path), sha256(bytes).slice(0, 16)]] : [];
    });
    return Object.fromEntries(entries.flat());
  }
}
