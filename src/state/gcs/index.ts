import * as z from "zod";
import { google, projectId } from "../../clouds/google/index.ts";
import { KEY_FORM, KEY_NAME } from "../../clouds/google/kms.ts";
import { splitUrl } from "../../clouds/split-url.ts";
import type { Backend } from "../backend.ts";
import { customEndpoint, type GcsConfig } from "./service.ts";
import { gcsStore } from "./store.ts";
import { layout } from "./tools.ts";

const settings = z
  .strictObject({
    bucket: z
      .string()
      .regex(
        /^[a-z\d][a-z\d._-]{1,220}[a-z\d]$/,
        "expected a bucket's name alone: 3 or more lower-case letters, digits, dots, hyphens or underscores",
      )
      .describe("The Cloud Storage bucket. Apply creates it if it is missing."),
    project: projectId.describe("The project that a new bucket is created in. Default: google.project."),
    location: z
      .string()
      .regex(/^[A-Za-z][A-Za-z\d-]+$/, "expected a location, such as europe-west1 or EU")
      .describe("Where a new bucket is created. Default: google.region."),
    kms_key: z
      .string()
      .regex(KEY_NAME, `expected ${KEY_FORM}`)
      .describe("The Cloud KMS key that encrypts the bucket. A missing one is created."),
  })
  .partial();

export const gcs: Backend<GcsConfig> = {
  name: "gcs",
  title: "Cloud Storage",
  cloud: google,
  settings,
  required: { bucket: "${project.name}-state-${env.slug}" },
  starter: (project, unique) => `google:
  # Put your project's id here. Nothing runs unless your credentials reach it.
  project: \${getenv("GOOGLE_CLOUD_PROJECT")}
  region: europe-west1

# The first apply creates each environment's bucket.
state:
  backend: gcs
  bucket: ${project.slice(0, 30)}-state-${unique}-\${env.slug}
`,
  configure(written, { clouds }) {
    const { project: home, region } = clouds.google ?? {};
    const { bucket = "", project = home, location = region, kms_key: kmsKey } = settings.parse(written);
    return { kind: "gcs", bucket, project, location, kmsKey };
  },
  effective: ({ bucket, project, location, kmsKey }) => ({ bucket, project, location, kms_key: kmsKey }),
  placeOf: ({ bucket }) => `gs://${bucket}`,
  nameOf: ({ bucket }) => bucket,
  server: ({ location }, env) => ({ region: location, endpoint: customEndpoint(env) }),
  open: gcsStore,
  tofu: layout,
  pulumi: {
    scheme: "gs",
    open(url, identities, { env }) {
      const [bucket = "", ...folders] = splitUrl(url).place.split("/").filter(Boolean);
      const prefix = folders.map((folder) => `${folder}/`).join("");
      return { store: gcsStore({ kind: "gcs", bucket }, identities, env), prefix };
    },
  },
};
