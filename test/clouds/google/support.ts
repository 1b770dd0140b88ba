import { onTestFinished } from "vitest";
import { startGoogle } from "../../../lab/google/index.ts";
import { connectClouds } from "../../../src/clouds/identities.ts";
import { gcs } from "../../../src/state/gcs/index.ts";
import type { Reply } from "../../support/http.ts";
import { labEnv } from "../../support/lab.ts";

export const PROJECT = "shop-prod";
export const PROVIDER = "projects/42/locations/global/workloadIdentityPools/ci/providers/jobs";
export const KEY = `projects/${PROJECT}/locations/europe-west1/keyRings/state/cryptoKeys/shop`;
export const DEPLOY = `deploy@${PROJECT}.iam.gserviceaccount.com`;
export const READ_ONLY = `read-only@${PROJECT}.iam.gserviceaccount.com`;

/** The stand-ins for as long as one test, and the whole environment that leads to them. */
export async function googleLab() {
  const lab = await startGoogle();
  onTestFinished(() => lab.stop());
  return { ...lab, env: labEnv(lab.env) };
}

/** The bucket `state`, which doesn't exist yet. */
export function storeIn(env, state = {}, google = { project: PROJECT, region: "europe-west1" }) {
  const config = gcs.configure({ bucket: "state", ...state }, { root: "", clouds: { google } });
  return gcs.open(config, connectClouds(env)({ google }, "write"), env);
}

export function googleError(code: number, message: string, more = {}): Reply {
  const headers = { "content-type": "application/json; charset=UTF-8" };
  return { status: code, headers, body: JSON.stringify({ error: { code, message, ...more } }) };
}
