import type { Adapter } from "../contract/index.ts";
import { KUBECTL } from "../kubernetes/spec.ts";
import { HELM, settingsSchema } from "./spec.ts";

export const helm: Adapter = {
  name: "helm",
  programs: [HELM],
  helpers: [KUBECTL],
  colour: "#2f855a",
  settings: settingsSchema,
  locating: [],
  previewsUnknowns: true,
  targetSettings: ["kubeconfig", "context"],
  savesPlans: false,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
