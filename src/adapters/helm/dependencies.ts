import { relative, resolve } from "node:path";
import satisfies from "semver/functions/satisfies.js";
import { type Failure, failure } from "../../core/diagnostics.ts";
import type { ValueMap } from "../../core/values.ts";
import { contains, isFolder } from "../../host/files.ts";
import { asRange, type ChartAddress } from "./address.ts";
import {
  type ChartFiles,
  type Dependency,
  lockOf,
  type Metadata,
  metadataOf,
  readChart,
  subchartFolders,
} from "./chart.ts";
import type { Repositories } from "./repositories.ts";

/** A chart, and where the dependencies that its folder lacks come from. Finding that out needs no network. */
export interface ChartTree {
  readonly dir: string;
  readonly metadata: Metadata;
  /** Without the subcharts that are out of date. */
  readonly files: ChartFiles;
  readonly local: readonly ChartTree[];
  readonly remote: readonly ChartAddress[];
  /** Whether Helm can take the folder as it is. */
  readonly isComplete: boolean;
}

export interface ChartPlace {
  /** No `file://` dependency may leave this folder. */
  readonly tree: string;
  /** Whether it was downloaded as a package, which has all its dependencies inside. */
  readonly isPackaged: boolean;
  /** A path as the user knows it. */
  original(path: string): string;
  readonly projectRoot: string;
}

export async function readTree(
  dir: string,
  place: ChartPlace,
  generated: ValueMap = {},
  above: readonly string[] = [],
): Promise<ChartTree> {
  const folder = relative(place.projectRoot, place.original(dir)) || ".";
  const files = await readChart(dir, generated);
  const metadata = metadataOf(files, folder);
  if (place.isPackaged) return { dir, metadata, files, local: [], remote: [], isComplete: true };

  const lock = lockOf(files, folder);
  const present = subchartFolders(files).map((prefix) => ({ prefix, ...metadataOf(files, folder, prefix) }));
  const outdated = new Set(present.filter(({ name }) => metadata.dependencies.some((one) => one.name === name)));
  const local = new Map<string, ChartTree>();
  const remote: ChartAddress[] = [];
  for (const dependency of metadata.dependencies) {
    const { name, repository, version } = dependency;
    const refuse = (problem: string, hint: string): Failure =>
      failure("bad-dependency", `the dependency ${name} of ${folder} ${problem}`, {
        hint,
        at: lineOf(files, folder, name),
      });

    if (repository.startsWith("file://")) {
      const path = resolve(dir, repository.slice("file://".length));
      if (!isFolder(path) || !contains(place.tree, place.original(path))) {
        throw refuse(
          `is at ${repository}, which is no folder of the repository`,
          "give its path from the chart's folder",
        );
      }
      if ([...above, dir].includes(path)) throw refuse("depends on it in turn", "remove one of the two dependencies");
      const child = local.get(path) ?? (await readTree(path, place, {}, [...above, dir]));
      const found = child.metadata;
      if (found.name !== name || !fits(found.version, version)) {
        throw refuse(
          `asks for version ${version}, but its folder holds ${found.name} ${found.version}`,
          "correct one of them",
        );
      }
      local.set(path, child);
      continue;
    }

    const locked = lock?.find((entry) => locks(entry, dependency));
    const inside = present.find(
      (one) => one.name === name && fits(one.version, repository ? (locked?.version ?? version) : ""),
    );
    if (inside) outdated.delete(inside);
    else if (repository === "") throw refuse("has no repository, and is not in charts/", "give it a repository");
    else if (lock && !locked)
      throw refuse("is not in Chart.lock as Chart.yaml has it", `run \`helm dependency update ${folder}\``);
    else
      remote.push({ name, repository: locked?.repository ?? repository, version: locked?.version ?? (version || "*") });
  }

  const current = [...files].filter(([name]) => ![...outdated].some(({ prefix }) => name.startsWith(prefix)));
  const isComplete = outdated.size + local.size + remote.length === 0;
  return { dir, metadata, files: new Map(current), local: [...local.values()], remote, isComplete };
}

function fits(version: string, constraint: string): boolean {
  return version === constraint || constraint === "" || satisfies(version, asRange(constraint), { loose: true });
}

/** The lock has the address of a repository that Chart.yaml calls by name. */
function locks(entry: Dependency, { name, repository, version }: Dependency): boolean {
  const isThere =
    /^(@|alias:)/.test(repository) || entry.repository.replace(/\/$/, "") === repository.replace(/\/$/, "");
  return entry.name === name && isThere && fits(entry.version, version);
}

function lineOf(files: ChartFiles, folder: string, name: string): { file: string; line: number; column: number } {
  const file = files.has("requirements.yaml") ? "requirements.yaml" : "Chart.yaml";
  const lines = `${files.get(file)}`.split("\n");
  const index = lines.findLastIndex((line) => /\bname:\s*["']?([\w.-]+)/.exec(line)?.[1] === name);
  return { file: `${folder}/${file}`, line: Math.max(index, 0) + 1, column: (lines[index]?.indexOf("name:") ?? 0) + 1 };
}

/** The chart and every `file://` dependency below it. */
export function localCharts(tree: ChartTree): ChartTree[] {
  return [tree, ...tree.local.flatMap(localCharts)];
}

/** The chart with all its dependencies in place, as after `helm dependency build`. */
export async function assemble(tree: ChartTree, repositories: Pick<Repositories, "pull">): Promise<ChartFiles> {
  const subcharts = await Promise.all([
    ...tree.local.map((child) => assemble(child, repositories)),
    ...tree.remote.map(async (address) => readChart((await repositories.pull(address)).dir)),
  ]);
  const files = new Map(tree.files);
  for (const subchart of subcharts) {
    const { name, version } = metadataOf(subchart, tree.dir);
    const folder = `${name}-${version}`.replace(/[^\w.+-]/g, "_");
    for (const [path, content] of subchart) files.set(`charts/${folder}/${path}`, content);
  }
  return files;
}
