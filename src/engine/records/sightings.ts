import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { BackendConfig, SettingsByCloud } from "../../core/backend.ts";
import { once } from "../../core/once.ts";
import { mapEntries } from "../../core/values.ts";
import { type DataDir, makePrivateFolder } from "../../host/data-dir.ts";
import { ifWritable } from "../../host/expected.ts";
import { gitDirectory, repositoryRoot } from "../../host/git.ts";
import { sha256 } from "../../host/hashing.ts";
import { BACKENDS, backendOf } from "../../state/registry.ts";

const VERSION = 1;
const SITE_FILE = "site.json";

/** Where an environment keeps its state, or once did. */
export interface Site {
  readonly environment: string;
  readonly project: string;
  readonly backend: BackendConfig;
  readonly clouds: SettingsByCloud;
}

export interface Sighting {
  /** The endpoint in use at the time. An emulator and the real cloud may each have a bucket of one name. */
  readonly endpoint?: string;
}

export function samePlace(a: Pick<Site, "project" | "backend">, b: Pick<Site, "project" | "backend">): boolean {
  return a.project === b.project && placeOf(a.backend) === placeOf(b.backend);
}

function placeOf(backend: BackendConfig): string {
  return backendOf(backend).placeOf(backend);
}

/** A record has each cloud's block beside the other fields. Older ones have its keys in camel case. */
function siteIn({ environment, project, backend, ...blocks }: Omit<Site, "clouds">): Site[] {
  const asWritten = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const clouds = mapEntries(blocks as SettingsByCloud, (block) =>
    Object.fromEntries(Object.entries(block).map(([key, value]) => [asWritten(key), value])),
  );
  return BACKENDS.some(({ name }) => name === backend.kind) ? [{ environment, project, backend, clouds }] : [];
}

/**
 * What this checkout remembers of where stacks had state. Receipts can't tell that a backend was renamed or deleted,
 * because they stay behind or go with it. There is a copy in `.stackctl/`, and one in the git directory, which
 * outlives `git clean`. Each sighting is a file of its own, so runs never overwrite each other's.
 */
export class Sightings {
  constructor(
    private readonly root: string,
    private readonly data: DataDir,
  ) {}

  sites(): Site[] {
    const recorded = this.#folders().flatMap((folder) =>
      (existsSync(folder) ? readdirSync(folder) : []).flatMap(
        (name) => readRecord<{ site: Site }>(join(folder, name, SITE_FILE))?.site ?? [],
      ),
    );
    return [
      ...new Map([...this.#firstRelease(), ...recorded.flatMap(siteIn)].map((site) => [keyOf(site), site])).values(),
    ];
  }

  /** Whether release 0.1 saw state there. It did not note of which stacks. */
  seenByFirstRelease(site: Site): boolean {
    return this.#firstRelease().some((one) => keyOf(one) === keyOf(site));
  }

  of(site: Site, name: string): Sighting | undefined {
    return this.#folders().flatMap((folder) => readRecord<Sighting>(fileOf(folder, site, name)) ?? [])[0];
  }

  /** With `lasting`, also in the git directory. */
  add(site: Site, name: string, sighting: Sighting, lasting: boolean): void {
    for (const folder of this.#folders().slice(0, lasting ? undefined : 1)) {
      const file = fileOf(folder, site, name);
      if (existsSync(file)) continue;
      ifWritable(() => {
        makePrivateFolder(this.data.peek());
        const { clouds, ...place } = site;
        writeRecord(join(folder, keyOf(site), SITE_FILE), { site: { ...place, ...clouds } });
        writeRecord(file, sighting);
      });
    }
  }

  remove(site: Site, name: string): void {
    for (const folder of this.#folders()) ifWritable(() => rmSync(fileOf(folder, site, name), { force: true }));
  }

  readonly #folders = once((): string[] => {
    const [gitDir, top] = [gitDirectory(this.root), repositoryRoot(this.root)];
    const own = this.data.peek("seen");
    return gitDir && top ? [own, join(gitDir, "stackctl", sha256(relative(top, this.root)).slice(0, 16))] : [own];
  });

  readonly #firstRelease = once(
    () => readRecord<{ sites: Site[] }>(this.data.peek("backends.json"))?.sites.flatMap(siteIn) ?? [],
  );
}

function keyOf({ environment, project, backend }: Site): string {
  return sha256(JSON.stringify([environment, project, placeOf(backend)])).slice(0, 16);
}

function fileOf(folder: string, site: Site, name: string): string {
  return join(folder, keyOf(site), "stacks", name);
}

function writeRecord(file: string, record: object): void {
  if (existsSync(file)) return;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(file, JSON.stringify({ version: VERSION, ...record }), { mode: 0o600, fsync: false });
}

/** A record that is missing or damaged leaves nothing to remember. */
function readRecord<T>(file: string): T | undefined {
  try {
    const record = JSON.parse(readFileSync(file, "utf8"));
    return record.version === VERSION ? record : undefined;
  } catch {
    return undefined;
  }
}
