import { dirname, join } from "node:path";
import { contains } from "../host/files.ts";
import { commonFolder, Footprint } from "./footprint.ts";
import type { StatusOf } from "./git-status.ts";
import { codeOf, Mentions } from "./mentions.ts";
import type { Repository } from "./repository.ts";

/** The files that one stack needs. Paths are absolute, and may pass through symlinks. */
export interface Needs {
  readonly dir: string;
  /** The top of the module's tree, and of the project's. They differ for a download. */
  readonly tree: string;
  readonly projectTree: string;
  /** The files that go into any digest of the stack. */
  readonly counted: readonly string[];
  /** See `StackFiles`. */
  readonly folders: readonly string[];
  readonly named: readonly string[];
  readonly written: readonly string[];
  /** Files among all these that may hold secrets, such as variable files. */
  readonly mayBeSecret: readonly string[];
  /** Its inputs and variables, which may name paths. */
  readonly texts: readonly string[];
}

export interface Footprints {
  readonly dir: string;
  readonly module: Footprint;
  /** The same as `module`, unless that is a download. */
  readonly project: Footprint;
  readonly mentions: Mentions;
}

/** Reading every file of a large folder for the paths in it would cost more than the run. */
const MOST_FILES_SEARCHED = 2000;

/** Works out what a stack's copy must hold, and reads those files into the snapshot. */
export function footprintsOf({ snapshot, root, mayBeSecret }: Repository, needs: Needs): Footprints {
  const real = (path: string): string => snapshot.real(path).path;
  const [dir, tree, projectTree] = [real(needs.dir), real(needs.tree), real(needs.projectTree)];
  const downloaded = tree !== projectTree;
  const inDownload = (path: string): boolean => downloaded && contains(tree, path);
  const reach = [...needs.folders, ...needs.named, ...needs.written, ...needs.counted].filter(
    (path) => !inDownload(path),
  );
  const top = [downloaded ? root : dir, ...needs.folders.map(real), ...reach].reduce(
    (folder, path) => (inDownload(path) || contains(needs.projectTree, path) ? folder : commonFolder(folder, path)),
    projectTree,
  );
  const project = new Footprint(snapshot, top);
  const module = downloaded ? new Footprint(snapshot, tree) : project;
  const holder = (path: string): Footprint => (inDownload(real(path)) ? module : project);

  for (const path of needs.mayBeSecret) mayBeSecret.add(real(path));
  project.addWayTo(join(root, "stackctl.yaml"));
  for (const path of [dir, ...needs.folders]) holder(path).add(path, { packages: false });
  for (const path of needs.named) holder(path).add(path, { packages: true });
  for (const path of [...needs.counted, ...needs.written]) holder(path).add(path, { packages: false });

  const mentions = new Mentions(snapshot, dir, needs.texts);
  const searched = new Set([...module.files].slice(0, MOST_FILES_SEARCHED));
  const addMentioned = (paths: readonly string[]): void => {
    for (const path of paths.map(real).filter((one) => contains(module.top, one))) {
      module.add(path, { packages: true });
      if (module.files.has(path)) searched.add(path);
    }
  };
  addMentioned(needs.texts.flatMap((text) => mentions.in(text, [dir])));
  // A set's iterator also visits what is added on the way, so a script that a script starts is searched too.
  let done = 0;
  for (const file of searched) {
    const code = codeOf(file, snapshot.file(file));
    addMentioned(mentions.in(code, [dirname(file), dir]));
    if (!module.whole.has(dirname(file))) addMentioned(mentions.beside(file, code));
    if (++done === searched.size) addMentioned(mentions.throughVariables());
  }
  return { dir, module, project, mentions };
}

/** What git says of the files in a stack's folders. A download is in no repository of the user's. */
export function gitStatusOf({ snapshot, git }: Repository, needs: Needs): Promise<StatusOf> {
  const { dir, folders, tree, projectTree } = needs;
  return git.of(tree === projectTree ? [dir, ...folders].map((path) => snapshot.real(path).path) : []);
}
