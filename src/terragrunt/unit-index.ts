import { dirname, join } from "node:path";
import type { Dependency } from "../config/model.ts";
import { failure, ignoreFailure, type Position, suggest } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { Unknown } from "../core/values.ts";
import type { Body } from "../hcl/index.ts";
import { contains } from "../host/files.ts";
import type { FoundUnit } from "./discover.ts";
import { type Edge, mentionsIn } from "./edges.ts";
import type { ReadingOptions } from "./reading.ts";
import { type Repository, STACK_FILE, VALUES_FILE } from "./repository.ts";
import { UNIT } from "./schema.ts";
import { openUnit } from "./unit.ts";
import { CODE_FILE } from "./work-folder.ts";

/** The units of a repository, as one unit refers to another. */
export class UnitIndex {
  readonly #byDir: ReadonlyMap<string, FoundUnit>;
  /** The folders that have a unit below them. */
  readonly #parents = new Set<string>();
  readonly #verdicts = new Map<FoundUnit, Promise<boolean>>();

  constructor(
    readonly repository: Repository,
    readonly units: readonly FoundUnit[],
    /** How a unit is read to find what it includes. */
    private readonly options: ReadingOptions = { outputs: () => new Unknown() },
  ) {
    this.#byDir = new Map(units.map((unit) => [unit.dir, unit]));
    for (const { dir } of units) {
      for (let up = dirname(dir); !this.#parents.has(up); up = dirname(up)) this.#parents.add(up);
    }
  }

  /** False for a file that only has a unit's name: a pattern that a stack file gives values, or a root that units include. */
  isUnit(unit: FoundUnit): Promise<boolean> {
    return cached(this.#verdicts, unit, async () => !((await this.#isPattern(unit)) || (await this.#isRoot(unit))));
  }

  idOf({ dir, at }: { readonly dir: string; readonly at: Position }): string {
    const { repository } = this;
    const unit = this.#find(dir);
    if (unit) return repository.label(unit.dir);
    const id = repository.label(dir);
    const outside = repository.kind(repository.configAt(dir)) === "file";
    throw failure("unknown-stack", outside ? `the unit ${id} lies outside this project` : `there is no unit in ${id}`, {
      at,
      hint: outside
        ? "add its folder under terragrunt in stackctl.yaml"
        : suggest(
            id,
            this.units.map((one) => repository.label(one.dir)),
          ),
    });
  }

  /** Where a unit only waits for the folder of a stack file, it waits for all the units in it. */
  async dependencies(edges: readonly Edge[]): Promise<Dependency[]> {
    const found = new Map<string, Dependency>();
    for (const { dir, outputs, at, origin } of edges) {
      const isMissing = this.#find(dir) === undefined;
      if (isMissing && origin !== "own") continue;
      const isStack = isMissing && outputs.length === 0 && this.repository.kind(join(dir, STACK_FILE)) === "file";
      for (const target of isStack ? this.#below(dir).map((unit) => unit.dir) : [dir]) {
        const id = this.idOf({ dir: target, at });
        if (await this.isUnit(this.#find(target) as FoundUnit)) {
          found.set(id, { id, outputs: [...new Set([...(found.get(id)?.outputs ?? []), ...outputs])], at });
        } else if (!isStack)
          throw failure("disabled-stack", `${id} is only a part of other units, so none can depend on it`, { at });
      }
    }
    return [...found.values()];
  }

  #find(dir: string): FoundUnit | undefined {
    return this.#byDir.get(dir) ?? this.#byDir.get(this.repository.resolved(dir));
  }

  #below(dir: string): FoundUnit[] {
    return this.units.filter((unit) => unit.dir !== dir && contains(dir, unit.dir));
  }

  /** An include of the pattern may well not be found from where it lies, so only its own text is looked at. */
  async #isPattern({ dir, file, isCopied }: FoundUnit): Promise<boolean> {
    if (!isCopied || file === undefined || this.repository.kind(join(dir, VALUES_FILE))) return false;
    const body = await this.#bodyOf(file);
    return body !== undefined && mentionsIn(body).references.some(({ steps }) => steps[0] === "values");
  }

  async #isRoot({ dir, file }: FoundUnit): Promise<boolean> {
    if (!this.#parents.has(dir) || file === undefined) return false;
    const hasSource = (await this.#bodyOf(file))?.blocks.some(
      ({ type, attributes }) => type === "terraform" && attributes.has("source"),
    );
    if (hasSource || this.repository.list(dir).some((name) => CODE_FILE.test(name))) return false;
    for (const unit of this.#below(dir)) {
      const config = await openUnit(this.repository, unit, this.options).catch(ignoreFailure);
      if (config?.includes.some(({ layer }) => layer.file.path === file)) return true;
    }
    return false;
  }

  async #bodyOf(file: string): Promise<Body | undefined> {
    return Promise.resolve()
      .then(() => this.repository.parse(file, UNIT).body)
      .catch(ignoreFailure);
  }
}
