import { readdirSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { Failure, failure, type Position } from "../core/diagnostics.ts";
import { once } from "../core/once.ts";
import { Unknown } from "../core/values.ts";
import { blocksOf, inTurn } from "../hcl/index.ts";
import { onError } from "../host/expected.ts";
import { contains, statOf } from "../host/files.ts";
import { placed } from "./cell.ts";
import { Config, type WrittenComponent } from "./config.ts";
import { isOn, needStackDependencies } from "./experiments.ts";
import { knownField, type Section } from "./layer.ts";
import { Reading, type ReadingOptions } from "./reading.ts";
import { type Component, JSON_UNIT_FILE, type Repository, STACK_FILE, UNIT_FILE } from "./repository.ts";
import { ignoredIn } from "./schema.ts";
import { readSource, redirect, type Source } from "./source.ts";

export const GENERATED_FOLDER = ".terragrunt-stack";
/** Terragrunt skips the first three. The others hold stackctl's copies of the repository. */
export const SKIPPED_FOLDERS = [".git", ".terraform", ".terragrunt-cache", ".stackctl", "stackctl.state"];
const MOST_NESTED_STACKS = 32;

export interface FoundUnit {
  readonly dir: string;
  /** Its configuration. In a generated folder that is known only once the source has been fetched. */
  readonly file?: string;
  readonly at: Position;
  /** The stack file that generates it. */
  readonly stackFile?: string;
  /** Whether a stack file copies this folder, so that it may be only a pattern for other units. */
  readonly isCopied?: boolean;
  /** Why it can't be read. For a stack file, this one entry stands for all the units that it would generate. */
  readonly problem?: Failure;
}

/** The unit files and stack files under a folder, in dot folders too. As in Terragrunt, a linked folder is not entered. */
export function findUnitFiles(dir: string, links: string[] = [], found: string[] = []): string[] {
  let entries: ReturnType<typeof list> = [];
  const list = () => readdirSync(dir, { withFileTypes: true });
  try {
    entries = list();
  } catch (thrown) {
    // Another run may remove a folder of its own meanwhile.
    onError(["ENOENT"], undefined)(thrown);
  }
  for (const entry of entries) {
    if (entry.isDirectory()) {
      if (!SKIPPED_FOLDERS.includes(entry.name)) findUnitFiles(join(dir, entry.name), links, found);
    } else if ([UNIT_FILE, JSON_UNIT_FILE, STACK_FILE].includes(entry.name)) found.push(join(dir, entry.name));
    else if (entry.isSymbolicLink()) links.push(join(dir, entry.name));
  }
  return found;
}

/** The units under some folders, sorted. Those of a stack file are mounted in the repository, and not written. */
export async function discoverUnits(
  repository: Repository,
  folders: readonly string[],
  options: ReadingOptions = { outputs: () => new Unknown() },
): Promise<FoundUnit[]> {
  const links: string[] = [];
  const files = [...new Set(folders.flatMap((folder) => findUnitFiles(folder, links)))].sort();
  const discovery = new Discovery(repository, options);
  // A stack file that another one generates comes after it, and may be on disk only as an old copy.
  const stackFiles = files.filter((file) => file.endsWith(`/${STACK_FILE}`)).sort((a, b) => a.length - b.length);
  for (const file of stackFiles) if (!repository.mounts.has(dirname(file))) await discovery.expand(file, 0);

  const { units, copied } = discovery;
  for (const file of files) {
    const dir = dirname(file);
    if (file.endsWith(`/${STACK_FILE}`) || repository.mounts.has(dir)) continue;
    const at = repository.topOf(file);
    const problem = stackFiles.includes(join(dir, STACK_FILE))
      ? failure("invalid-unit", `${repository.label(dir)} has both a unit's file and ${STACK_FILE}`, { at })
      : undefined;
    // Sorting puts the JSON file last, and Terragrunt prefers it.
    units.set(dir, { dir, file, at, problem });
  }
  for (const dir of isOn(repository.host, "symlinks") ? links : []) {
    const [file] = statOf(dir)?.isDirectory() ? findUnitFiles(dir) : [];
    if (file === undefined) continue;
    const at = repository.topOf(file);
    const message = `stackctl doesn't follow the link ${repository.label(dir)}, as the experiment symlinks would`;
    units.set(dir, { dir, at, problem: failure("unsupported-unit", message, { at }) });
  }
  const isCopied = (dir: string): boolean => [...copied].some((source) => contains(source, dir));
  return [...units.values()]
    .map((unit) => (isCopied(unit.dir) ? { ...unit, isCopied: true } : unit))
    .sort((a, b) => (a.dir < b.dir ? -1 : 1));
}

class Discovery {
  readonly units = new Map<string, FoundUnit>();
  /** The folders on disk that are the source of a unit or a stack. */
  readonly copied = new Set<string>();

  constructor(
    private readonly repository: Repository,
    private readonly options: ReadingOptions,
  ) {}

  async expand(stackFile: string, depth: number): Promise<void> {
    const { repository } = this;
    const dir = dirname(stackFile);
    await this.#orBroken(join(dir, GENERATED_FOLDER), repository.topOf(repository.real(stackFile)), async () => {
      if (depth > MOST_NESTED_STACKS) throw failure("invalid-unit", "these stacks contain each other without end");
      const reading = new Reading(repository, dir, this.options);
      const { components } = await Config.open(reading, stackFile);
      if (components.length === 0) throw failure("invalid-unit", `${STACK_FILE} needs a unit or a stack`);
      repository.components.set(dir, await inTurn(components, (one) => this.#mount(stackFile, one, depth)));
    });
  }

  async #mount(stackFile: string, { type, block }: WrittenComponent, depth: number): Promise<Component> {
    const { repository } = this;
    const { label, at } = block;
    const from = dirname(stackFile);
    const base = (await knownField(block, "no_dot_terragrunt_stack")) ? from : join(from, GENERATED_FOLDER);
    const path = (await knownField(block, "path")) as string;
    const dir = resolve(base, path);
    if (isAbsolute(path) || !contains(base, dir) || dir === from) {
      throw failure("invalid-unit", `the path of the ${type} "${label}" must lead into ${repository.label(base)}`, {
        at,
      });
    }
    if (repository.mounts.has(dir))
      throw failure("invalid-unit", `two blocks generate ${repository.label(dir)}`, { at });

    await this.#orBroken(dir, at, async () => {
      const ignored = block.body ? ignoredIn(block.body) : [];
      const hasAutoinclude = this.#hasAutoinclude(type, block);
      if (await knownField(block, "update_source_with_cas")) {
        throw failure("unsupported-unit", "update_source_with_cas needs an experiment of Terragrunt's");
      }
      const source = this.#source((await knownField(block, "source")) as string, from);
      if (source.kind === "local") {
        if (repository.kind(source.dir) !== "folder") {
          throw failure("missing-source", `the source ${repository.label(source.dir)} is not a folder`);
        }
        this.copied.add(repository.real(source.dir));
      }
      const fetch = once(async () =>
        source.kind === "local" ? repository.real(source.dir) : repository.download(source.address, at),
      );
      const origin = source.kind === "local" ? source.dir : undefined;
      repository.mount(dir, { stackFile, type, label, origin, hasAutoinclude, fetch, ignored });
      // Only reading a unit needs its download.
      if (type === "unit" && source.kind === "remote") this.units.set(dir, { dir, at, stackFile });
      else await this.#takeIn(dir, await fetch(), { type, block, stackFile, depth });
    });
    return { type, label, dir };
  }

  #hasAutoinclude(type: string, { body }: Section): boolean {
    const [first, second] = body ? blocksOf(body, "autoinclude") : [];
    if (first === undefined) return false;
    if (type === "stack") {
      throw failure("unsupported-unit", "stackctl has no autoinclude for a whole stack", {
        at: first.at,
        hint: "move it to the blocks of that stack's units",
      });
    }
    if (second) throw failure("invalid-unit", "this unit has a second autoinclude block", { at: second.at });
    needStackDependencies(this.repository.host, "autoinclude", first.at);
    return true;
  }

  /** With the experiment, a relative source in a nested stack starts from the folder that the stack was copied from. */
  #source(written: string, from: string): Source {
    const { repository } = this;
    const text = redirect(written, { sourceMap: repository.host.flags.sourceMap });
    const { type, origin } = repository.mounts.get(from) ?? {};
    if (type === "stack" && origin && isOn(repository.host, "stack-dependencies")) {
      const source = readSource(text, origin);
      if (source.kind === "local" && repository.kind(source.dir) === "folder") return source;
    }
    return readSource(text, from);
  }

  /** Terragrunt finds whatever the copy of a source holds, in its subfolders too. */
  async #takeIn(
    dir: string,
    source: string,
    by: { type: string; block: Section; stackFile: string; depth: number },
  ): Promise<void> {
    const { type, block, stackFile, depth } = by;
    await this.repository.ready(dir);
    const files = findUnitFiles(source)
      .sort()
      .map((file) => dir + file.slice(source.length));
    const expected = type === "unit" ? UNIT_FILE : STACK_FILE;
    const unchecked =
      (await knownField(block, "no_validation")) || (await knownField(block, "no_dot_terragrunt_stack"));
    if (!unchecked && !files.includes(join(dir, expected))) {
      throw failure("missing-source", `the source of the ${type} "${block.label}" has no ${expected}`);
    }
    for (const file of files) {
      if (file.slice(dir.length).includes(`/${GENERATED_FOLDER}/`)) continue;
      if (file.endsWith(`/${STACK_FILE}`)) await this.expand(file, depth + 1);
      else this.units.set(dirname(file), { dir: dirname(file), file, at: block.at, stackFile });
    }
  }

  async #orBroken(dir: string, at: Position, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (thrown) {
      if (!(thrown instanceof Failure)) throw thrown;
      this.units.set(dir, { dir, at, problem: placed(thrown, at) });
    }
  }
}
