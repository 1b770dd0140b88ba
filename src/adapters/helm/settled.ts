import { isDeepStrictEqual } from "node:util";
import { ignoreFailure } from "../../core/diagnostics.ts";
import type { ReleaseContext } from "./context.ts";
import type { ChartObject } from "./objects.ts";
import { describeCluster } from "./offline.ts";
import type { Renderer, Rendering, RenderOptions } from "./renderer.ts";
import { differences, differing, type FieldTest, fieldName } from "./variation.ts";

/**
 * Whether the deployed revision is what an upgrade would make, apart from fields that depend on chance, on the time or
 * on the revision. If so, it returns the names of those fields.
 */
export async function settledExcept(
  context: ReleaseContext,
  renderer: Renderer,
  { revision, objects }: Rendering,
  recorded: readonly ChartObject[],
  sameFiles: boolean,
): Promise<string[] | undefined> {
  const { last, job, release, isAsDeployed } = context;
  if (last?.status !== "deployed") return undefined;
  if (!isDeepStrictEqual([last.chart, last.values], [revision?.chart, revision?.values])) return undefined;
  const all = differences(recorded, objects);
  // A random field may hold other text too, so it is excused only while the chart and its values are the same.
  if (all.length > 0 && !sameFiles) return undefined;

  const render = async (options: RenderOptions): Promise<readonly ChartObject[] | undefined> =>
    (await renderer.render(job.stack.inputs, options).catch(ignoreFailure))?.objects;
  const known = new Set(isAsDeployed ? release.deployed?.varying : []);
  const excuses: (() => Promise<FieldTest>)[] = [
    async () => (key, path) => known.has(fieldName(key, path)),
    // As an install, the chart has another revision too.
    async () => differing(objects, (await render({ asInstall: true })) ?? (await render({})) ?? objects),
    // A chart may make up a password at its install, and look it up ever after. Its first checksum is then random too.
    async () => {
      const offline = isAsDeployed ? undefined : await describeCluster(context, []);
      const [one, other] = offline ? [await render({ offline }), await render({ offline })] : [];
      return one && other ? differing(one, other) : () => false;
    },
  ];
  let left = all;
  for (const excuse of excuses) {
    if (left.length === 0) break;
    const isExcused = await excuse();
    left = left.filter(({ object, path }) => !isExcused(object.key, path));
  }
  return left.length > 0
    ? undefined
    : [...new Set([...known, ...all.map(({ object, path }) => fieldName(object.key, path))])];
}
