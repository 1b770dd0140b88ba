import type { Adapter } from "../adapter.ts";
import { settingsSchema } from "./settings.ts";

export const ansible: Adapter = {
  name: "ansible",
  settings: settingsSchema,
  locating: [],
  previewsUnknowns: false,
  savesPlans: false,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
