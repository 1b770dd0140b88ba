import { failure } from "../core/diagnostics.ts";
import type { Env } from "../host/runner.ts";
import type { Sources } from "../host/sources/index.ts";
import type { Host } from "./host.ts";

/** What Terragrunt's functions ask of the world. Each library is loaded when a unit first needs it. */
export function services({
  sources,
}: {
  root: string;
  env: Env;
  sources(): Sources;
}): Pick<Host, "download" | "decrypt" | "awsCaller"> {
  const unsupported = async (): Promise<never> => {
    throw failure("unsupported-unit", "stackctl can't ask a cloud for this");
  };
  return {
    download: async (address) => (await sources().fetch(address)).dir,
    decrypt: unsupported,
    awsCaller: unsupported,
  };
}
