import type { S3Backend } from "../core/backend.ts";
import { type Diagnostic, diagnosticsOf, Failure, warning } from "../core/diagnostics.ts";
import { type BackendServices, backendServices } from "../host/aws/backend-services.ts";
import type { Identity } from "../host/aws/identity.ts";
import type { Env } from "../host/runner.ts";
import { survey } from "./bootstrap.ts";
import { lacksFeature } from "./bucket.ts";
import { type Safeguard, safeguardsOf, type Target } from "./safeguards.ts";

/** What a backend lacks, as warnings. One that can't be reached at all is a `Failure`. Only reads. */
export async function inspectBackend(backend: S3Backend, identity: Identity, env: Env): Promise<Diagnostic[]> {
  const services = backendServices(backend, identity, env);
  const { bucket, keyArn, missing } = await survey(services);
  const absent = missing.map(({ kind, name }) => {
    const state = kind === "bucket" && bucket === "unfinished" ? "is only half set up" : "does not exist yet";
    return warning("backend-missing", `the ${kind.replace("-", " ")} ${name} ${state}`, {
      hint: "run `stackctl bootstrap`",
    });
  });
  if (bucket !== "ready") return absent;
  const target = { bucket: backend.bucket, region: await services.region(), keyArn };
  const lacking = await Promise.all(safeguardsOf(services.s3.endpoint).map((guard) => check(services, guard, target)));
  return [...absent, ...lacking.flat()];
}

async function check(services: BackendServices, safeguard: Safeguard, target: Target): Promise<Diagnostic[]> {
  const action = { permission: safeguard.readPermission, resource: `s3://${target.bucket}` };
  try {
    const holds = await services.s3.call(action, (s3) =>
      // A setting that the service doesn't have can't be fixed.
      safeguard.holds(s3, target).catch((thrown) => lacksFeature(services, thrown) || Promise.reject(thrown)),
    );
    if (holds) return [];
    return [warning(safeguard.code, `the bucket ${target.bucket} ${safeguard.lack}`, { hint: safeguard.fix(target) })];
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    return diagnosticsOf(thrown).map(({ message, hint }) =>
      warning("bucket-unchecked", `a setting of the bucket could not be checked: ${message}`, { hint }),
    );
  }
}
