import { googleEndpoints } from "../../../lab/google/index.ts";
import { googleLab, PROJECT } from "../../clouds/google/support.ts";
import { forward, serve } from "../../support/http.ts";
import { storeContract } from "../contract.ts";

async function subject() {
  const { env, endpoint } = await googleLab();
  let between = (answer) => answer();
  const proxy = await serve((call) => between(() => forward(call, endpoint)));
  return {
    state: { backend: "gcs", bucket: "state" },
    clouds: { google: { project: PROJECT, region: "europe-west1" } },
    env: { ...env, ...googleEndpoints(proxy.url) },
    intercept(given) {
      between = given;
    },
  };
}

storeContract("Cloud Storage", subject, { faults: true });
