import type { Env } from "../../host/runner.ts";
import type { DriverHost } from "../adapter.ts";
import { INPUT_MARK } from "./documents.ts";
import type { Source } from "./source.ts";

/** The repository ends at `//` or `.git`, or after two steps on GitHub. The folder and the query follow. */
const GIT_BASE =
  /^(?:git::)?((?:https:\/\/)?github\.com\/[^/]+\/[^/?]+|(?:(?:https?|ssh|file):\/\/|\w+@)[^?]+?(?:\.git(?=[/?]|$)|(?=\/\/)))([^?]*)(?:\?(.*))?$/;

/** A kustomization's entry that names a folder in a git repository. */
export interface RemoteBase {
  readonly entry: string;
  /** The repository and its ref, as a stack's `source` would have them. */
  readonly address: string;
}

export function remoteBase(entry: string): RemoteBase | undefined {
  const [, repository, folder = "", query] = GIT_BASE.exec(entry) ?? [];
  if (repository === undefined || entry.includes(INPUT_MARK) || /\.(ya?ml|json)$/.test(folder)) return undefined;
  const ref = /(?:^|&)(?:ref|version)=([^&]+)/.exec(query ?? "")?.[1];
  return { entry, address: `git::${repository}${ref ? `?ref=${ref}` : ""}` };
}

/** The commit that each base stands for in this run. One that names its commit is left out. */
export async function commitsOf(
  bases: readonly RemoteBase[],
  host: Pick<DriverHost, "sources">,
  env: Env,
): Promise<(RemoteBase & { readonly commit: string })[]> {
  const found = bases.map(async (base) => {
    const commit = (await host.sources().fetchCalled(base.address, env)).revision;
    return commit === undefined ? [] : [{ ...base, commit }];
  });
  return (await Promise.all(found)).flat();
}

/** The same entry with the commit in place of its ref. */
function pinned(entry: string, commit: string): string {
  const [path, query = ""] = entry.split("?");
  const others = query.split("&").filter((parameter) => !/^(ref=|version=|$)/.test(parameter));
  return `${path}?${[`ref=${commit}`, ...others].join("&")}`;
}

/** Makes kustomize fetch the commits that this run has resolved, wherever their refs point by then. */
export async function withPinnedBases(source: Source, host: Pick<DriverHost, "sources">, env: Env): Promise<Source> {
  const commits = new Map((await commitsOf(source.remoteBases, host, env)).map(({ entry, commit }) => [entry, commit]));
  const pin = (word: string): string => {
    const commit = commits.get(word);
    return commit === undefined ? word : pinned(word, commit);
  };
  const manifests = source.manifests.map((file) =>
    commits.size > 0 && /[kK]ustomization(\.ya?ml)?$/.test(file.path)
      ? { ...file, text: file.text.replace(/[^\s"',[\]]+/g, pin) }
      : file,
  );
  return { ...source, manifests };
}
