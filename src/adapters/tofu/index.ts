import type { Adapter } from "../adapter.ts";
import { settingsSchema } from "./settings.ts";

/** OpenTofu, and Terraform through `tofu.binary`. */
export const tofu: Adapter = {
  name: "tofu",
  settings: settingsSchema,
  locating: ["state_key"],
  previewsUnknowns: true,
  savesPlans: true,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
