import { isUtf8 } from "node:buffer";
import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import { endpointOf, request } from "./api.ts";
import type { GoogleIdentity } from "./identity.ts";

const NAME = /^(?:(projects\/[\w.:-]+(?:\/locations\/([a-z\d-]+))?)\/secrets\/)?([\w-]+)(?:\/versions\/([\w-]+))?$/;

interface Version {
  /** An empty secret has no data. */
  readonly payload?: { readonly data?: string };
}

/** A secret of Secret Manager as text, or in base64 if it is not text. */
export async function managedSecret(
  [name = ""]: readonly string[],
  identity: GoogleIdentity,
  env: Env,
): Promise<string> {
  const [, parent = identity.project && `projects/${identity.project}`, location, id, version = "latest"] =
    NAME.exec(name) ?? [];
  if (id === undefined) {
    throw failure("secret-not-found", `"${name}" is not a name that a secret in Secret Manager can have`, {
      hint: "write NAME or projects/PROJECT/secrets/NAME, and add /versions/VERSION for another version than the latest",
    });
  }
  if (parent === undefined) {
    throw failure("google-no-project", `the secret "${name}" names no project, and google.project is not set`, {
      hint: `set google.project, or write projects/PROJECT/secrets/${name}`,
    });
  }
  const resource = `${parent}/secrets/${id}/versions/${version}`;
  // A regional secret is served only in its region.
  const endpoint = endpointOf("SECRET_MANAGER", env, location && `secretmanager.${location}.rep`);
  const bytes = await request(
    await identity.session(),
    { permission: "secretmanager.versions.access", resource },
    { url: `${endpoint}${resource}:access`, unless: [404] },
    env,
    ({ payload }: Version) => payload && Buffer.from(payload.data ?? "", "base64"),
  );
  if (bytes !== undefined) return bytes.toString(isUtf8(bytes) ? "utf8" : "base64");
  const what = version === "latest" ? `secret "${id}"` : `version ${version} of the secret "${id}"`;
  throw failure("secret-not-found", `there is no ${what} in ${parent}`, {
    hint: "check the name, that the secret has a version, and the environment's google.project",
  });
}
