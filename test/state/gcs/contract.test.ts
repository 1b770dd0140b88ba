import { googleLab, PROJECT } from "../../clouds/google/support.ts";
import { storeContract } from "../contract.ts";

storeContract("Cloud Storage", async () => ({
  state: { backend: "gcs", bucket: "state" },
  clouds: { google: { project: PROJECT, region: "europe-west1" } },
  env: (await googleLab()).env,
}));
