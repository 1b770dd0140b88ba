import { basename, dirname, join } from "node:path";
import { glob } from "tinyglobby";
import { type Diagnostic, warning } from "../../core/diagnostics.ts";
import { attempt, needed } from "../hcl/evaluate.ts";
import { expand } from "../hcl/operators.ts";
import { Gap, map, Stuck, text, truth } from "../hcl/term.ts";
import { Config, type Section } from "./config.ts";
import type { Mount, Repository } from "./repository.ts";
import { type Download, fetchSource, readSource } from "./source.ts";

export const UNIT_FILE = "terragrunt.hcl";
export const GENERATED_FOLDER = ".terragrunt-stack";
const STACK_FILE = "terragrunt.stack.hcl";
const MAX_STACK_DEPTH = 8;

/** A folder with a `terragrunt.hcl`, written or generated, or with `gap` what should have been one. */
export interface Found {
  readonly dir: string;
  readonly gap?: Gap;
}

/**
 * Finds the units under a folder. Those of a `terragrunt.stack.hcl` are mounted in the repository, and not
 * generated: Terragrunt would write into the user's folders, and would fix what `get_env` gives today.
 */
export async function discoverUnits(
  repository: Repository,
  root: string,
  download: Download,
): Promise<{ found: Found[]; diagnostics: Diagnostic[] }> {
  const patterns = [UNIT_FILE, `${UNIT_FILE}.json`, STACK_FILE].map((name) => `**/${name}`);
  const files = (await glob(patterns, { cwd: root, absolute: true, ignore: "**/node_modules/**" })).sort();
  const takesValues = (file: string): boolean =>
    /^[^#\n]*(?<![.\w/-])values\.\w/m.test(repository.read(file).replace(/"[^"$\n]*"/g, "")) &&
    !repository.exists(join(dirname(file), "terragrunt.values.hcl"));

  const generated = new Map<string, Found[]>();
  for (const file of files.filter((path) => basename(path) === STACK_FILE && !takesValues(path))) {
    generated.set(file, await generate(repository, dirname(file), download, 0));
  }

  const diagnostics: Diagnostic[] = [];
  const catalog = new Set([...repository.mounts.values()].map((mount) => mount.source));
  const found = files.flatMap((file): Found[] => {
    const [dir, at] = [dirname(file), repository.topOf(file)];
    if (catalog.has(dir) || repository.mounts.has(dir)) return [];
    if (file.endsWith(".json")) return [{ dir, gap: new Gap("a unit written in JSON is not translated", at) }];
    if (!takesValues(file)) return generated.get(file) ?? [{ dir }];
    diagnostics.push(warning("left-out", "this is left out: it takes `values`, and no stack here uses it", { at }));
    return [];
  });
  return { found, diagnostics };
}

/** Mounts what the stack file in a folder generates. */
async function generate(repository: Repository, from: string, download: Download, depth: number): Promise<Found[]> {
  const file = join(from, STACK_FILE);
  const parts = attempt(repository.topOf(file), () => {
    if (depth > MAX_STACK_DEPTH) throw new Stuck("these stacks contain each other");
    const config = new Config(file, { repository, dir: from, locals: new Map(), note: () => {} });
    const other = config.body.blocks.find(({ type }) => !["locals", "unit", "stack"].includes(type));
    if (other) throw new Gap(`a stack file's "${other.type}" block is not translated`, other.at);
    return [...config.ownSections("unit"), ...config.ownSections("stack")].map((section) => {
      const { path = null, no_dot_terragrunt_stack: beside = false } = section.value;
      return { section, dir: join(from, truth(needed(beside)) ? "" : GENERATED_FOLDER, text(needed(path))) };
    });
  });
  if (parts instanceof Gap) return [{ dir: join(from, GENERATED_FOLDER, "stack"), gap: parts }];

  const found: Found[] = [];
  for (const { section, dir } of parts) {
    const mount = await mountOf(repository, section, from, download);
    if (mount instanceof Gap) {
      found.push({ dir, gap: mount });
      continue;
    }
    repository.mounts.set(dir, mount);
    const nested = repository.exists(join(dir, STACK_FILE));
    found.push(...(nested ? await generate(repository, dir, download, depth + 1) : [{ dir }]));
  }
  return found;
}

async function mountOf(
  repository: Repository,
  { value, at }: Section,
  from: string,
  download: Download,
): Promise<Mount | Gap> {
  const given = attempt(at, () => ({
    source: readSource(value.source ?? null, from),
    values: value.values === undefined ? undefined : map(expand(needed(value.values))),
  }));
  if (given instanceof Gap) return given;
  const { source, values } = given;
  if (source.kind === "local") {
    const { real, remote } = repository.locate(source.dir);
    return { source: real, remote, values };
  }
  const fetched = await fetchSource(source.address, download);
  if ("dir" in fetched) return { source: fetched.dir, remote: true, values };
  return new Gap(`this source could not be read: ${fetched.problem}`, at);
}
