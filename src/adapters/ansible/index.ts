import type { Adapter } from "../contract/index.ts";
import { ANSIBLE_PLAYBOOK, settingsSchema } from "./spec.ts";

export const ansible: Adapter = {
  name: "ansible",
  programs: [ANSIBLE_PLAYBOOK],
  colour: "#c53030",
  settings: settingsSchema,
  locating: [],
  previewsUnknowns: false,
  savesPlans: false,
  load: async (host) => (await import("./driver.ts")).createDriver(host),
};
