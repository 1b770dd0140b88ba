import { relative } from "node:path";
import type { Cloud } from "../clouds/cloud.ts";
import { connectClouds } from "../clouds/identities.ts";
import { CLOUDS } from "../clouds/registry.ts";
import { once } from "../core/once.ts";
import type { Env } from "../host/runner.ts";
import type { Sources } from "../host/sources/index.ts";
import type { Host } from "./host.ts";

/** What Terragrunt's functions ask of the world. */
export function services({
  root,
  env,
  sources,
}: {
  root: string;
  env: Env;
  sources(): Sources;
}): Pick<Host, "download" | "decrypt" | "awsCaller"> {
  const clouds = once(() => connectClouds(env));
  return {
    download: async (address) => (await sources().fetch(address)).dir,
    async decrypt(file) {
      const { decryptText } = await import("../clouds/secrets.ts");
      return decryptText(relative(root, file), { root, env, identities: clouds()({}, "read") });
    },
    async awsCaller(fact, settings) {
      const aws = CLOUDS.find(({ name }) => name === "aws") as Cloud;
      return (await clouds()({ aws: settings }, "read").in(aws).callerFact?.(fact)) ?? "";
    },
  };
}
