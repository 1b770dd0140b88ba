import type { Env } from "../../host/runner.ts";
import type { DriverHost } from "../contract/index.ts";
import { INPUT_MARK } from "../kubernetes/documents.ts";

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
