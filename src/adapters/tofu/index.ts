import type { Adapter } from "../adapter.ts";
import { settingsSchema } from "./settings.ts";

export const ERRORED_STATE = "errored.tfstate";

/** OpenTofu, and Terraform through `tofu.binary`. */
export const tofu: Adapter = {
  name: "tofu",
  settings: settingsSchema,
  locating: ["state_key"],
  previewsUnknowns: true,
  savesPlans: true,
  unsavedStateFile: ERRORED_STATE,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
