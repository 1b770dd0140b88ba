import type { Adapter } from "../adapter.ts";
import { settingsSchema } from "./settings.ts";

export const pulumi: Adapter = {
  name: "pulumi",
  settings: settingsSchema,
  locating: ["stack", "backend"],
  previewsUnknowns: false,
  savesPlans: false,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
