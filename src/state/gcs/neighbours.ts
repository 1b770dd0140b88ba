import type { Neighbours } from "../store.ts";
import { bucketSettings, isMadeFor } from "./bucket.ts";
import { Objects } from "./objects.ts";
import type { GcsConfig, Service } from "./service.ts";

/** The buckets of the project that this one is in, or would be created in. */
export function neighboursOf(config: GcsConfig, service: Service): Neighbours<GcsConfig> {
  const { project } = config;
  return {
    async list() {
      if (project === undefined) return [];
      const action = { permission: "storage.buckets.list", resource: project };
      const [buckets] = await service.call(action, (storage) => storage.getBuckets({ project }));
      return buckets.map(({ name }) => ({ ...config, bucket: name }));
    },
    async folders(neighbour) {
      const page = await new Objects(neighbour, service).page({ delimiter: "/" });
      return (page?.prefixes ?? []).map((prefix) => prefix.slice(0, -1));
    },
    mayBeMadeFor: async ({ bucket }, repositories) => isMadeFor(await bucketSettings(bucket, service), repositories),
  };
}
