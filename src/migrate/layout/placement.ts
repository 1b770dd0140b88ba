import { dirname, join, relative, sep } from "node:path";
import { groupBy } from "../../core/group-by.ts";
import { contains } from "../../host/files.ts";
import { GENERATED_FOLDER } from "../../terragrunt/discover.ts";
import { fingerprint, Gap } from "../symbolic/term.ts";
import type { Draft } from "../translate/stack.ts";
import { identifier, unique } from "./names.ts";

export interface Placed extends Draft {
  readonly environment: string;
  readonly name: string;
}

const LAYER_FILE =
  /^_?(env|environment|stage|region|regional|account|project|subscription)([._-]vars)?\.(hcl|ya?ml|json|tfvars)$/;
const LAYER_FOLDER =
  /(^|[-_])(dev|development|qa|uat|stg|stage|staging|preprod|nonprod|prod|prd|production|sandbox)$|^(test|_?global|[a-z]{2}(-gov)?-[a-z]+-\d)$/i;
const ONLY_ENVIRONMENT = "main";
/** For units that stand beside other environments' folders, since environments don't nest. */
const REST = "common";

/** Gives each unit an environment and a name, from the folders that it stands in below `root`. */
export function placeUnits(drafts: readonly Draft[], root: string): Placed[] {
  const paths = drafts.map((draft) => ({ draft, folders: relative(root, draft.unit.dir).split(sep).filter(Boolean) }));
  const repeated = repeatedBelow(paths.map(({ folders }) => folders));
  const split = paths.map(({ draft, folders }) => {
    const isLayer = (folder: string, index: number): boolean =>
      LAYER_FOLDER.test(folder) ||
      draft.unit.repository.list(join(root, ...folders.slice(0, index + 1))).some((name) => LAYER_FILE.test(name));
    const parents = folders.slice(0, -1);
    const depth = parents.findLastIndex(isLayer) + 1 || repeated(folders) || includeDepth(draft, root);
    const visible = (names: string[]): string[] => names.filter((name) => name !== GENERATED_FOLDER).map(identifier);
    return { draft, environment: visible(folders.slice(0, depth)), name: visible(folders.slice(depth)) };
  });

  // A folder that holds every environment, such as `live/`, says nothing.
  dropSharedStart(split.map(({ environment }) => environment));
  if (split.every(({ environment }) => environment.length === 0)) dropSharedStart(split.map(({ name }) => name));

  const named = split.map((unit) => ({ ...unit, name: unit.name.join("-") || ONLY_ENVIRONMENT }));
  const groups = groupBy(named, ({ environment }) => environment.join("/"));
  const folders = [...groups.keys()];
  const taken = new Set(
    folders.flatMap((folder) => folder.split("/").map((_name, index, names) => names.slice(0, index + 1).join("/"))),
  );
  return [...groups].flatMap(([folder, members]) => {
    const nests = folders.some((other) => other !== folder && (folder === "" || other.startsWith(`${folder}/`)));
    const first = nests || folder === "" ? unique(join(folder, nests ? REST : ONLY_ENVIRONMENT), taken) : folder;
    return byHome(members).flatMap((group, index) => {
      const environment = index === 0 ? first : unique(`${first}-${group[0]?.name}`, taken);
      const names = new Set<string>();
      return group.map(({ draft, name }) => ({ ...draft, environment, name: unique(name, names) }));
    });
  });
}

/** With no other sign, folders are environments where the same units stand in several: how many folders deep is that? */
function repeatedBelow(paths: readonly string[][]): (folders: readonly string[]) => number {
  const shared = paths[0]?.findIndex((name, index) => paths.some((path) => path[index] !== name)) ?? 0;
  const tails = paths.map((path) => path.slice(shared + 1).join("/")).filter(Boolean);
  const repeats = (tails.length - new Set(tails).size) * 3 >= paths.length;
  return (folders) => (repeats && folders.length > shared + 1 ? shared + 1 : 0);
}

/** Failing that, a folder with a root file of its own is one. */
function includeDepth({ unit: { settings, dir } }: Draft, root: string): number {
  const folders = (settings instanceof Gap ? [] : settings.config.includes).map(({ layer }) =>
    dirname(layer.file.path),
  );
  const between = folders.filter(
    (folder) => folder !== root && contains(root, folder) && contains(folder, dirname(dir)),
  );
  return Math.max(0, ...between.map((folder) => relative(root, folder).split(sep).length));
}

function dropSharedStart(paths: readonly string[][]): void {
  const first = (): string | undefined => paths[0]?.[0];
  while (paths.every((path) => path.length > 1 && path[0] === first())) for (const path of paths) path.shift();
}

/** An environment has one bucket and one identity, so units that differ in those part ways. The largest group comes first. */
function byHome<T extends { draft: Draft }>(members: readonly T[]): T[][] {
  const housed = members.filter(({ draft }) => draft.home);
  const groups = groupBy(housed, ({ draft }) => fingerprint(draft.home ?? null));
  const [largest = [], ...others] = [...groups.values()].sort((a, b) => b.length - a.length);
  return [[...largest, ...members.filter(({ draft }) => !draft.home)], ...others];
}
