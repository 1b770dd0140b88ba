import { askVersion } from "../../host/programs.ts";
import type { Job } from "../contract/index.ts";
import { kindsDefinedBy } from "../kubernetes/kinds.ts";
import type { Manifest } from "../kubernetes/objects.ts";
import { KUBECTL } from "../kubernetes/spec.ts";
import { listAt, textAt } from "../value-at.ts";
import type { ReleaseContext } from "./context.ts";
import type { Offline, Renderer } from "./renderer.ts";

/**
 * Helm's dry run fails on a kind that the cluster lacks, and hides the kinds of `crds/` from a chart that asks for them.
 * The chart is then rendered without the cluster, and told what that will have. Undefined where the dry run will do.
 */
export async function offlineIfNeeded(
  context: ReleaseContext,
  renderer: Renderer,
  definitions: readonly Manifest[],
  lacksKind: boolean,
): Promise<Offline | undefined> {
  const kinds = await context.cluster.kinds();
  const added = definitions.flatMap(({ body }) => kindsDefinedBy(body)).filter((kind) => !kinds.find(kind));
  const groups = [...new Set(added.map(({ group }) => group.replace(/\W/g, "\\$&")))];
  const asksForThem = groups.length > 0 && renderer.mentions(new RegExp(`APIVersions\\.Has.*"(${groups.join("|")})`));
  const mayCome = definitions.length > 0 || context.job.stack.pendingDependencies.length > 0;
  return asksForThem || (lacksKind && mayCome) ? describeCluster(context, definitions) : undefined;
}

export async function describeCluster(
  { cluster, last }: ReleaseContext,
  definitions: readonly Manifest[],
): Promise<Offline> {
  const [version, groups, kinds] = await Promise.all([
    cluster.read("/version"),
    cluster.read("/apis"),
    cluster.kinds(),
  ]);
  const served = listAt(groups, "groups").flatMap((group) =>
    listAt(group, "versions").map((one) => textAt(one, "groupVersion")),
  );
  const apis = [
    ...served,
    ...kinds.all.map(({ apiVersion, kind }) => `${apiVersion}/${kind}`),
    ...apisDefinedBy(definitions),
  ];
  return { kubeVersion: textAt(version, "gitVersion"), apis, isUpgrade: last !== undefined };
}

/** Helm's own guess at a cluster's version may be years old, and kubectl must be within one version of its cluster. */
export async function guessCluster({ work }: Job, definitions: readonly Manifest[]): Promise<Offline> {
  const { version } = await askVersion(KUBECTL.name, [KUBECTL], work.runner, { cwd: work.workDir, env: work.env });
  return { kubeVersion: version, apis: apisDefinedBy(definitions), isUpgrade: false };
}

/** In the two forms in which a template asks for them. */
function apisDefinedBy(definitions: readonly Manifest[]): string[] {
  return definitions.flatMap(({ body }) =>
    listAt(body, "spec", "versions").flatMap((version) => {
      const api = `${textAt(body, "spec", "group")}/${textAt(version, "name")}`;
      return [api, `${api}/${textAt(body, "spec", "names", "kind")}`];
    }),
  );
}
