import type { Adapter } from "../contract/index.ts";
import { KUBECTL, settingsSchema } from "../kubernetes/spec.ts";

export const kubectl: Adapter = {
  name: "kubectl",
  programs: [KUBECTL],
  colour: "#2b6cb0",
  settings: settingsSchema,
  locating: [],
  previewsUnknowns: true,
  targetSettings: ["kubeconfig", "context"],
  savesPlans: false,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
