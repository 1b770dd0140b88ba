import type { Adapter } from "../adapter.ts";
import { settingsSchema } from "./settings.ts";

export const kubectl: Adapter = {
  name: "kubectl",
  settings: settingsSchema,
  locating: [],
  previewsUnknowns: false,
  savesPlans: false,
  load: async (host) => (await import("./driver.ts")).kubectlDriver(host),
};
