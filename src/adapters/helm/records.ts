import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import type { ValueMap } from "../../core/values.ts";
import { attempt } from "../../host/expected.ts";
import { sha256 } from "../../host/hashing.ts";
import type { Cluster } from "../kubernetes/cluster.ts";
import { mapAt, textAt } from "../value-at.ts";
import { isDefinitions } from "./chart.ts";
import { type ReleaseName, type Rendered, splitManifest } from "./objects.ts";

/** The label by which a release's records name the stack that manages it. */
export const OWNER = "stackctl/stack";

const files = z.array(z.object({ name: z.string(), data: z.string().nullish() })).nullish();
const releaseSchema = z.object({
  version: z.number(),
  info: z.object({ status: z.string(), last_deployed: z.string().optional() }),
  chart: z.object({
    metadata: z.object({ name: z.string(), version: z.string(), appVersion: z.string().optional() }),
    templates: files,
    files,
    values: z.unknown().optional(),
  }),
  config: z.record(z.string(), z.unknown()).nullish(),
  manifest: z.string().default(""),
  hooks: z.array(z.object({ path: z.string(), manifest: z.string() })).nullish(),
  apply_method: z.string().optional(),
});

/** One revision of a release, as Helm stores it and as it prints it. */
export interface Revision {
  readonly number: number;
  readonly status: string;
  readonly started?: string;
  readonly chart: z.infer<typeof releaseSchema>["chart"]["metadata"];
  /** A digest of the chart's own files, apart from `crds/`. Helm records none of its subcharts. */
  readonly chartDigest: string;
  readonly values: Readonly<Record<string, unknown>>;
  readonly rendered: readonly Rendered[];
  readonly isServerSide: boolean;
}

/** Undefined for what is no release. The parser's own message would quote secrets. */
export function parseRevision(json: string): Revision | undefined {
  const release = attempt(() => releaseSchema.parse(JSON.parse(json)));
  if (release === undefined) return undefined;
  const { version, info, chart, config, manifest, hooks, apply_method } = release;
  const own = [...(chart.templates ?? []), ...(chart.files ?? [])].filter(
    ({ name }) => name !== ".helmignore" && !isDefinitions(name),
  );
  return {
    number: version,
    status: info.status,
    started: info.last_deployed,
    chart: chart.metadata,
    chartDigest: sha256(
      own
        .map(({ name, data }) => `${name} ${data ?? ""}`)
        .sort()
        .join("\n") + JSON.stringify(chart.values ?? {}),
    ),
    values: config ?? {},
    rendered: [
      ...splitManifest(manifest),
      ...(hooks ?? []).map(({ path, manifest }) => [path, `${manifest}\n`] as const),
    ],
    isServerSide: apply_method === "ssa",
  };
}

export interface ReleaseRecord extends Revision {
  readonly owner: string;
  /** The Secret or ConfigMap that holds it. */
  readonly holder: ValueMap;
}

/** All are absent if there is no release. */
export interface History {
  readonly last?: ReleaseRecord;
  /** The revision that Helm upgrades from: the deployed one, or failing that the last. */
  readonly current?: ReleaseRecord;
  /** The revisions since the last deployed one. Each may have been applied, in part or in full. */
  readonly attempts?: readonly ReleaseRecord[];
}

/** Reads Helm's records from the cluster. Helm itself would take a process for each, and can't change one. */
export async function readHistory(cluster: Cluster, { name, namespace }: ReleaseName): Promise<History> {
  const driver = cluster.connection.env.HELM_DRIVER || "secret";
  const kind = /^secrets?$/.test(driver) ? "Secret" : /^configmaps?$/.test(driver) ? "ConfigMap" : undefined;
  if (kind === undefined) {
    throw failure("bad-release", `HELM_DRIVER is "${driver}", and stackctl reads releases only from the cluster`, {
      hint: "unset it, or set it to secret or configmap",
    });
  }
  const selector = encodeURIComponent(`owner=helm,name=${name},status!=superseded`);
  const list = `/api/v1/namespaces/${encodeURIComponent(namespace)}/${kind.toLowerCase()}s?labelSelector=${selector}`;
  const records = (await cluster.items(list)).map((item): ReleaseRecord => {
    const holder = { ...mapAt(item), apiVersion: "v1", kind };
    const revision = parseRevision(attempt(() => decode(holder)) ?? "");
    if (revision) return { ...revision, holder, owner: textAt(holder, "metadata", "labels", OWNER) };
    throw failure(
      "bad-release",
      `the ${kind} ${namespace}/${textAt(holder, "metadata", "name")} holds no readable release`,
      {
        hint: "restore it from a backup, or delete it",
      },
    );
  });
  const last = records.sort((a, b) => a.number - b.number).at(-1);
  if (last === undefined || last.status === "uninstalled") return {};
  const deployed = records.findLastIndex(({ status }) => status === "deployed");
  return { last, current: records[deployed] ?? last, attempts: records.slice(deployed + 1) };
}

/** A record is compressed JSON in base64, and a Secret encodes that once more. */
function decode(holder: ValueMap): string {
  const text = textAt(holder, "data", "release");
  return gunzipSync(Buffer.from(holder.kind === "Secret" ? atob(text) : text, "base64")).toString();
}

export function isPending({ status }: Revision): boolean {
  return status.startsWith("pending-");
}

/** Marks a revision as failed, as Helm does when it is interrupted. Returns false if Helm has written it meanwhile. */
export function markFailed(cluster: Cluster, { holder, status }: ReleaseRecord): Promise<boolean> {
  const release = JSON.parse(decode(holder));
  release.info = {
    ...release.info,
    status: "failed",
    description: `Left in ${status}, and cleared by stackctl unlock`,
  };
  const text = gzipSync(JSON.stringify(release)).toString("base64");
  return cluster.patch(holder, {
    metadata: { resourceVersion: textAt(holder, "metadata", "resourceVersion"), labels: { status: "failed" } },
    data: { release: holder.kind === "Secret" ? btoa(text) : text },
  });
}
