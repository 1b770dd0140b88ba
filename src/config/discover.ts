import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { distance } from "fastest-levenshtein";
import { type Diagnostic, error } from "../core/diagnostics.ts";
import { swapsLetters } from "../core/misspelling.ts";
import { LIMITS } from "../expr/limits.ts";
import { isFolder } from "../host/files.ts";
import { ENVIRONMENT_FILE, topOf } from "./document.ts";
import type { Problems } from "./nodes.ts";
import { NAME, NAME_RULE } from "./schema.ts";

const LIVE = "live";

export interface EnvironmentFolder {
  readonly name: string;
  readonly dir: string;
  /** The files of each folder from `live/` down to its own. Environments that share a folder share its array. */
  readonly layers: readonly (readonly string[])[];
  /** The YAML files in its subfolders. */
  readonly ownFiles: readonly string[];
}

interface Listing {
  readonly files: readonly string[];
  readonly folders: readonly string[];
  /** The files, YAML or not, whose names are nearly `env.yaml`. */
  readonly nearMarkers: readonly string[];
}

function isNearMarker(name: string): boolean {
  const near = (written: string, meant: string): boolean =>
    distance(written, meant) <= 1 || swapsLetters(written, meant);
  const lower = name
    .toLowerCase()
    .replace(/^\./, "")
    .replace(/(?<=\.ya?ml)\.(ya?ml|txt)$/, "");
  const [stem = "", ending = "yaml", ...more] = lower.split(".");
  if (near(lower, ENVIRONMENT_FILE)) return true;
  return (
    more.length === 0 && (near(stem, "env") || near(stem, "environment")) && (near(ending, "yaml") || ending === "yml")
  );
}

class Walk {
  readonly found: EnvironmentFolder[] = [];
  readonly strays: string[] = [];
  /** The real paths of the folders being walked, so that a link back up is not followed. */
  private readonly trail = new Set<string>();

  constructor(
    private readonly root: string,
    private readonly problems: Problems,
  ) {}

  private enter(dir: string, visit: (listing: Listing) => void): void {
    const path = realpathSync(join(this.root, dir));
    if (this.trail.has(path)) return;
    const [files, folders, nearMarkers]: [string[], string[], string[]] = [[], [], []];
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (!entry.name.startsWith("_") && isNearMarker(entry.name)) nearMarkers.push(`${dir}/${entry.name}`);
      if (/^[_.]|^node_modules$/.test(entry.name)) continue;
      if (entry.isSymbolicLink() ? isFolder(join(path, entry.name)) : entry.isDirectory())
        folders.push(`${dir}/${entry.name}`);
      else if (/(?<!\.sops)\.ya?ml$/.test(entry.name)) files.push(`${dir}/${entry.name}`);
    }
    this.trail.add(path);
    visit({ files: files.sort(), folders: folders.sort(), nearMarkers });
    this.trail.delete(path);
  }

  private filesUnder(folders: readonly string[]): string[] {
    let all: string[] = [];
    for (const folder of folders) {
      this.enter(folder, (listing) => {
        all = all.concat(listing.files, this.filesUnder(listing.folders));
      });
    }
    return all;
  }

  private complain(file: string, message: string, hint: string): void {
    this.problems.add(error("invalid-environment", message, { at: topOf(file), hint }));
  }

  layer(dir: string, above: EnvironmentFolder["layers"]): void {
    this.enter(dir, ({ files, folders, nearMarkers }) => {
      const layers = [...above, files];
      const marker = `${dir}/${ENVIRONMENT_FILE}`;
      if (files.includes(marker) && dir !== LIVE) return this.environment(dir, layers, this.filesUnder(folders));
      if (files.includes(marker)) {
        this.complain(marker, `${marker} is in no environment's folder`, "move it to a folder such as live/dev/");
      } else if (files.includes(`${dir}/env.yml`)) {
        const file = `${dir}/env.yml`;
        this.complain(file, `${file} does not make an environment`, `rename it to ${ENVIRONMENT_FILE}`);
      }
      const before = this.found.length;
      for (const folder of folders) this.layer(folder, layers);
      if (this.found.length === before && dir !== LIVE) this.strays.push(...nearMarkers);
    });
  }

  private environment(dir: string, layers: EnvironmentFolder["layers"], ownFiles: readonly string[]): void {
    const name = dir.slice(LIVE.length + 1);
    const marker = `${dir}/${ENVIRONMENT_FILE}`;
    if (!name.split("/").every((part) => NAME.test(part))) {
      this.complain(marker, `"${name}" can't name an environment`, `rename the folder: ${NAME_RULE}`);
    }
    for (const inner of ownFiles.filter((file) => file.endsWith(`/${ENVIRONMENT_FILE}`))) {
      const hint = `to make ${dir} a layer for the environments in it, rename ${marker}`;
      this.complain(inner, `${inner} is inside the environment ${name}`, hint);
    }
    this.found.push({ name, dir, layers, ownFiles: ownFiles.filter((file) => !file.endsWith(`/${ENVIRONMENT_FILE}`)) });
  }
}

/** `strays` are files named almost `env.yaml`, in folders that neither are an environment nor hold one. */
export function findEnvironments(root: string, problems: Problems): { folders: EnvironmentFolder[]; strays: string[] } {
  const walk = new Walk(root, problems);
  if (existsSync(join(root, LIVE))) walk.layer(LIVE, []);
  return { folders: walk.found, strays: walk.strays };
}

/** The file is searched and not parsed, because it may be data, a manifest or a template that is not valid YAML. */
function linesOf(root: string, file: string): string[] | undefined {
  const path = join(root, file);
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size > LIMITS.fileBytes) return undefined;
  return new TextDecoder().decode(readFileSync(path)).split("\n");
}

/** Reports a file as a misspelt `env.yaml` if it is empty, or if most of its top-level keys are among `keys`. */
export function misspeltMarker(root: string, file: string, keys: readonly string[]): Diagnostic[] {
  const lines = linesOf(root, file)?.filter((line) => !/^\s*(#|$)|^(---|\{\})\s*$/.test(line));
  if (lines === undefined) return [];
  const own = lines.flatMap((line) => /^\{?["']?([\w-]+)["']?\s*:/.exec(line)?.[1] ?? []);
  if (lines.length > 0 && 2 * own.filter((key) => keys.includes(key)).length <= own.length) return [];
  const hint = `rename it to ${ENVIRONMENT_FILE}, or start its name with "_" if ${dirname(file)} is to be none`;
  return [error("invalid-environment", `${file} does not make an environment`, { at: topOf(file), hint })];
}

export function checkUnread(root: string, file: string, problems: Problems): void {
  const index = (linesOf(root, file) ?? []).findIndex((line) => /^["']?stacks["']?\s*:/.test(line));
  if (index === -1) return;
  problems.add(
    error("unread-file", `${file} has stacks, but an environment's subfolders are not layers`, {
      at: { file, line: index + 1, column: 1, length: "stacks".length },
      hint: `import it, or move it next to ${ENVIRONMENT_FILE}`,
    }),
  );
}
