import { mkdir, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { field, textOf } from "../../core/values.ts";
import { readIfThere } from "../../host/files.ts";
import { sha256 } from "../../host/hashing.ts";
import type { Env } from "../../host/runner.ts";
import type { ToolRun } from "../../state/store.ts";
import type { DriverHost, StackToLocate, StateLocation, StoredState } from "../contract/index.ts";
import { backendAt, backendIn } from "./backend.ts";
import { type Cli, CliStack } from "./cli-stack.ts";
import { readProject, stackName } from "./project.ts";
import { isService, isStoreUrl } from "./spec.ts";
import { checkpointKey, StoredStack } from "./stored-stack.ts";

const LONGEST_NAME = 100;

/** Where a stack's state is: in its environment's store, or in the backend that `pulumi.backend` names. */
export async function locate({ project, id, locator, store, ...rest }: StackToLocate): Promise<StateLocation> {
  const stack = stackName(id, locator);
  if (stack.length > LONGEST_NAME) {
    const message = `${id} is longer than the ${LONGEST_NAME} characters of a Pulumi stack's name`;
    throw failure("pulumi-long-name", message, { hint: "give it a shorter one in pulumi.stack" });
  }
  const name = { project: readProject(await rest.moduleDir()).name, stack };
  const key = `.pulumi/${checkpointKey(name)}`;
  const backend = textOf(field(locator, "backend"));
  if (backend === undefined)
    return { uri: store.uri(`${project}/${key}`), details: { ...name, prefix: `${project}/` } };
  const address = backend.replace(/\/?(\?.*)?$/s, "");
  const uri = `${address}/${key}`;
  if (isStoreUrl(backend) && field(locator, "through_cli") !== true) return { uri, details: { ...name, backend } };

  const records = `${project}/_stackctl/pulumi/`;
  if (!isService(backend)) return { uri, details: { ...name, backend, records } };
  const organization = textOf(field(locator, "organization"));
  if (organization === undefined) {
    // Pulumi would take the caller's default one, and a colleague with another would create everything again.
    throw failure("invalid-backend", `${id} keeps its state at ${address}, and names no organization`, {
      at: rest.positionOf(["pulumi", "backend"]),
      hint: "set pulumi.organization to the first part of ORGANIZATION/PROJECT/STACK",
    });
  }
  const details = { ...name, backend, records, organization };
  return { uri: `${address}/${organization}/${name.project}/${stack}`, details };
}

/** Whether only the CLI reaches the state at a location. */
export function needsCli({ details }: StateLocation): boolean {
  return details.records !== undefined;
}

/** The stack's objects. For one that needs the CLI, that is only its record, in the environment's store. */
export function storedStackAt({ location, store }: StoredState, host: DriverHost): StoredStack {
  const { backend, records, prefix = "", project = "", stack = "" } = location.details;
  const place =
    backend === undefined || records !== undefined
      ? backendIn(store, records === undefined ? prefix : `${records}${sha256(location.uri).slice(0, 16)}/`)
      : backendAt(backend, store.identities, host);
  return new StoredStack(place, { project, stack }, location.uri);
}

/** Any stack, as the CLI reaches it. */
export function cliStackAt(
  place: StoredState,
  host: DriverHost,
  openCli: (backend: CliStack["backend"]) => Promise<Cli>,
): CliStack {
  const { backend: url, organization, project, stack = "" } = place.location.details;
  const stored = storedStackAt(place, host);
  const inStore = url !== undefined && isStoreUrl(url) && backendAt(url, place.store.identities, host);
  const backend = url === undefined ? stored.backend : inStore || { env: (tool: ToolRun) => loginTo(url, tool) };
  const selector = organization === undefined ? stack : `${organization}/${project}/${stack}`;
  return new CliStack(backend, selector, stored, () => openCli(backend));
}

/** The CLI gets a copy of the user's logins, because it records each backend that it uses as the current one. */
async function loginTo(url: string, { env, privateDir }: ToolRun): Promise<Env> {
  const own = env.PULUMI_CREDENTIALS_PATH || env.PULUMI_HOME || join(env.HOME ?? homedir(), ".pulumi");
  const [logins, copy] = [readIfThere(join(own, "credentials.json")), join(privateDir, "pulumi-logins")];
  await mkdir(copy, { recursive: true, mode: 0o700 });
  if (logins) await writeFile(join(copy, "credentials.json"), logins, { mode: 0o600 });
  return { PULUMI_BACKEND_URL: url, PULUMI_CREDENTIALS_PATH: copy };
}
