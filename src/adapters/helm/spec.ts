import * as z from "zod";
import { toPlain } from "../../core/json.ts";
import type { ValueMap } from "../../core/values.ts";
import { installTarball, type ProgramSpec } from "../../host/programs.ts";
import { settingsSchema as clusterSettings } from "../kubernetes/spec.ts";

export const RELEASE_NAME = /^(?=.{1,53}$)[a-z\d]([-a-z\d]*[a-z\d])?(\.[a-z\d]([-a-z\d]*[a-z\d])?)*$/;

export const settingsSchema = clusterSettings.extend({
  namespace: z.string().min(1).optional().describe("The release's namespace. It is created if it is missing."),
  release: z
    .string()
    .regex(RELEASE_NAME, "expected at most 53 lower-case letters, digits, hyphens and dots")
    .optional()
    .describe("The release's name. The default is the stack's name."),
  values_files: z
    .array(z.string().min(1))
    .optional()
    .describe("Files of values, by their paths from the project's root. Later ones win, and `inputs` win over all."),
  skip_crds: z
    .boolean()
    .optional()
    .describe("Leaves out the chart's `crds/` folders, where something else applies them."),
});

export type Settings = z.infer<typeof settingsSchema>;

export const HELM: ProgramSpec = {
  name: "helm",
  installPage: "https://helm.sh/docs/intro/install/",
  version: { args: ["version", "--short"], pattern: /^v?(\d+\.\d+\.\d+)/ },
  lowest: "3.17.0",
  ci: {
    tested: "4.2.0",
    script: (v) =>
      installTarball(`https://get.helm.sh/helm-v${v}-linux-amd64.tar.gz`, "--strip-components=1 linux-amd64/helm"),
  },
};

export function settingsOf({ settings }: { readonly settings: ValueMap }): Settings {
  return settingsSchema.parse(toPlain(settings));
}
