import { type Dirent, existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { error } from "../core/diagnostics.ts";
import { LIMITS } from "../expr/limits.ts";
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
}

function isFolder(parent: string, entry: Dirent): boolean {
  if (!entry.isSymbolicLink()) return entry.isDirectory();
  const path = join(parent, entry.name);
  return existsSync(path) && statSync(path).isDirectory();
}

class Walk {
  readonly found: EnvironmentFolder[] = [];
  /** The real paths of the folders being walked, so that a link back up is not followed. */
  private readonly trail = new Set<string>();

  constructor(
    private readonly root: string,
    private readonly problems: Problems,
  ) {}

  private enter(dir: string, visit: (listing: Listing) => void): void {
    const path = realpathSync(join(this.root, dir));
    if (this.trail.has(path)) return;
    const [files, folders]: [string[], string[]] = [[], []];
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (/^[_.]|^node_modules$/.test(entry.name)) continue;
      if (isFolder(path, entry)) folders.push(`${dir}/${entry.name}`);
      else if (/(?<!\.sops)\.ya?ml$/.test(entry.name)) files.push(`${dir}/${entry.name}`);
    }
    this.trail.add(path);
    visit({ files: files.sort(), folders: folders.sort() });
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
    this.enter(dir, ({ files, folders }) => {
      const layers = [...above, files];
      const marker = `${dir}/${ENVIRONMENT_FILE}`;
      if (files.includes(marker) && dir !== LIVE) return this.environment(dir, layers, this.filesUnder(folders));
      if (files.includes(marker)) {
        this.complain(marker, `${marker} is in no environment's folder`, "move it to a folder such as live/dev/");
      } else if (files.includes(`${dir}/env.yml`)) {
        this.complain(
          `${dir}/env.yml`,
          `${dir}/env.yml does not make an environment`,
          `rename it to ${ENVIRONMENT_FILE}`,
        );
      }
      for (const folder of folders) this.layer(folder, layers);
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

export function findEnvironments(root: string, problems: Problems): EnvironmentFolder[] {
  const walk = new Walk(root, problems);
  if (existsSync(join(root, LIVE))) walk.layer(LIVE, []);
  return walk.found;
}

/** Such a file may be a manifest or a template that is no YAML at all, so it is searched and not parsed. */
export function checkUnread(root: string, file: string, problems: Problems): void {
  const path = join(root, file);
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size > LIMITS.fileBytes) return;
  const lines = new TextDecoder().decode(readFileSync(path)).split("\n");
  const index = lines.findIndex((line) => /^["']?stacks["']?\s*:/.test(line));
  if (index === -1) return;
  problems.add(
    error("unread-file", `${file} has stacks, but an environment's subfolders are not layers`, {
      at: { file, line: index + 1, column: 1, length: "stacks".length },
      hint: `import it, or move it next to ${ENVIRONMENT_FILE}`,
    }),
  );
}
