import { isUtf8 } from "node:buffer";
import { readFile, realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { hasSecret, pathsWhere, textOf, type Value } from "../../core/values.ts";
import { contains, isFile, statOf } from "../../host/files.ts";
import type { Module } from "../contract/index.ts";
import { INPUT_MARK, parseDocuments, type Template, type YamlDocument } from "../kubernetes/documents.ts";
import { listFiles } from "../source-files.ts";
import { listAt, textAt, valueAt } from "../value-at.ts";
import { type RemoteBase, remoteBase } from "./remote-bases.ts";

const MAX_FILE_MB = 16;
const KUSTOMIZATION_NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

const PLUGIN_LISTS = ["generators", "transformers"];
/** Keys of a kustomization that list manifests, or folders with a kustomization of their own. */
const PATH_LISTS = ["resources", "bases", "components", ...PLUGIN_LISTS, "validators", "patchesStrategicMerge"];
const DATA_KEY = /^(files|envs?|paths?|crds|configurations|\w+FilePath)$/;
const LISTS_WITH_PATHS = ["patches", "patchesJson6902", "replacements"];

export interface SourceFile {
  readonly path: string;
  /** For messages. */
  readonly name: string;
  readonly text: string;
  /** Generated from a secret. */
  readonly secret: boolean;
}

export interface Source {
  readonly kind: "folder" | "kustomization";
  readonly dir: string;
  /** The YAML and JSON files in which inputs are replaced. */
  readonly manifests: readonly SourceFile[];
  /** All that it reads from disk. */
  readonly files: readonly string[];
  /** The folders of its kustomizations. */
  readonly folders: readonly string[];
  readonly remoteBases: readonly RemoteBase[];
  /** The files that are applied, or that a kustomization names. */
  readonly named: readonly string[];
  readonly generated: ReadonlyMap<string, Value>;
}

/** Finds a module's manifests, following a kustomization to its bases. In a copy, `original` names them for messages. */
export async function readSource(
  module: Module,
  projectRoot: string,
  original = (path: string): string => path,
): Promise<Source> {
  const { dir } = module;
  const generated = new Map(Object.entries(module.generated).map(([name, text]) => [join(dir, name), text]));
  const nameOf = (path: string): string => relative(projectRoot, original(path));
  const exists = (path: string): boolean => generated.has(path) || isFile(path);

  const read = async (path: string): Promise<SourceFile> => {
    const made = generated.get(path);
    const name = nameOf(path);
    if (made !== undefined) return { path, name, text: textOf(made) ?? "", secret: hasSecret(made) };
    if ((statOf(path)?.size ?? 0) > MAX_FILE_MB * 2 ** 20) {
      const hint = "split it into several files";
      throw failure("bad-manifest", `${name} is larger than ${MAX_FILE_MB} MB`, { hint });
    }
    const bytes = await readFile(path);
    if (isUtf8(bytes)) return { path, name, text: new TextDecoder().decode(bytes), secret: false };
    throw failure("bad-manifest", `${name} is not UTF-8 text`, { hint: "save it as UTF-8" });
  };

  const kustomizationIn = (folder: string): string | undefined =>
    KUSTOMIZATION_NAMES.map((name) => join(folder, name)).find(exists);

  const own = await listFiles(dir);
  const top = kustomizationIn(dir);
  if (top === undefined) {
    const paths = [...new Set([...own, ...generated.keys()])]
      .filter((path) => /\.(ya?ml|json)$/i.test(path) && !`${sep}${relative(dir, path)}`.includes(`${sep}.`))
      .sort();
    const manifests: SourceFile[] = [];
    for (const path of paths) manifests.push(await read(path));
    const named = paths.filter((path) => !generated.has(path));
    return { kind: "folder", dir, manifests, files: own, folders: [], remoteBases: [], named, generated };
  }

  const files = new Set(own);
  const manifests = new Map<string, SourceFile>();
  const folders = new Set<string>();
  const named = new Set<string>();
  const remoteBases: RemoteBase[] = [];
  const follow = async (path: string, above: readonly string[]): Promise<void> => {
    if (manifests.has(path)) return;
    const file = await read(path);
    manifests.set(path, file);
    if (!generated.has(path)) for (const list of [files, named]) list.add(path);
    if (!isKustomization(file)) return;

    const folder = dirname(path);
    const real = await realpath(folder);
    if (above.includes(real)) throw failure("bad-manifest", `${file.name} includes itself, through a link`);
    // Transformers' settings can name further files, which kustomize confines to this folder.
    if (!contains(dir, folder)) {
      folders.add(folder);
      for (const inner of await listFiles(folder)) files.add(inner);
    }
    for (const entry of documentsOf(file).flatMap(({ value }) => pathsIn(value))) {
      // An entry that names no file is a URL, an inline patch or a mistake. kustomize deals with it.
      const target = resolve(folder, entry);
      const next = exists(target) ? target : kustomizationIn(target);
      if (next !== undefined) await follow(next, [...above, real]);
      else remoteBases.push(...[remoteBase(entry) ?? []].flat());
    }
    const plugins = documentsOf(file)
      .flatMap(({ value }) => PLUGIN_LISTS.flatMap((key) => listAt(value, key)))
      .flatMap((entry) => manifests.get(resolve(folder, textAt(entry))) ?? []);
    for (const { value } of [file, ...plugins].flatMap(documentsOf)) {
      for (const target of dataFilesIn(value).map((name) => resolve(folder, name))) {
        if (!generated.has(target) && isFile(target)) named.add(target);
      }
    }
  };
  await follow(top, []);
  return {
    kind: "kustomization",
    dir,
    manifests: [...manifests.values()],
    files: [...files].sort(),
    folders: [...folders],
    remoteBases,
    named: [...named],
    generated,
  };
}

function pathsIn(kustomization: Value): string[] {
  return [
    ...PATH_LISTS.flatMap((key) => listAt(kustomization, key)),
    ...LISTS_WITH_PATHS.flatMap((key) => listAt(kustomization, key).map((entry) => valueAt(entry, "path"))),
  ]
    .map((entry) => textAt(entry))
    .filter(Boolean);
}

/** The other files that a kustomization or a plugin's settings read, such as a generator's `key=file`. */
function dataFilesIn(settings: Value): string[] {
  return pathsWhere(settings, (leaf) => typeof leaf === "string")
    .filter((path) => DATA_KEY.test(`${path.findLast((step) => typeof step === "string")}`))
    .map((path) => textAt(settings, ...path).replace(/^[^=]*=/, ""));
}

export function isKustomization(file: SourceFile): boolean {
  return KUSTOMIZATION_NAMES.includes(basename(file.path));
}

export function documentsOf(file: SourceFile): YamlDocument[] {
  return parseDocuments(file.text, file.name);
}

export function templatesOf(source: Source): Template[] {
  return source.manifests
    .filter(({ text }) => text.includes(INPUT_MARK))
    .flatMap(documentsOf)
    .flatMap(({ templates }) => templates);
}
