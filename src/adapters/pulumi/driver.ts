import { failure } from "../../core/diagnostics.ts";
import { field, Secret, textOf } from "../../core/values.ts";
import { sha256 } from "../../host/hashing.ts";
import {
  type Driver,
  type DriverHost,
  type Job,
  NO_STATE,
  type Session,
  type SourceDriver,
  type StateAccess,
  type StateDriver,
  type StoredState,
} from "../contract/index.ts";
import { backendAt, backendIn } from "./backend.ts";
import { holdsResources } from "./checkpoint.ts";
import { type KeyHolder, Keys, passphraseIn } from "./keys.ts";
import { storedOutputs } from "./outputs.ts";
import { readProject, stackName } from "./project.ts";
import { PulumiSession } from "./session.ts";
import { ProgramFiles } from "./source-files.ts";
import { checkpointKey, StoredStack } from "./stored-stack.ts";
import { WorkFolder } from "./work-folder.ts";

const LONGEST_NAME = 100;
const PASSPHRASE_VARIABLES = ["PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"];

export function createDriver(host: DriverHost): Driver {
  const keys = new Keys(host.env);
  const programs = new ProgramFiles(host.projectRoot);

  function stackAt({ location, store }: StoredState): StoredStack {
    const { backend, prefix = "", project = "", stack = "" } = location.details;
    const place = backend === undefined ? backendIn(store, prefix) : backendAt(backend, store.identities, host);
    return new StoredStack(place, { project, stack }, location.uri);
  }

  function holderOf(access: StateAccess): KeyHolder {
    const passphrase = async (): Promise<string | undefined> =>
      textOf(await access.setting("passphrase")) ?? passphraseIn(host.env);
    return { id: access.id, identities: access.store.identities, passphrase };
  }

  const source: SourceDriver = {
    // A program may read config that Pulumi.yaml doesn't declare, and only running it tells its outputs.
    async describe(module) {
      readProject(module.dir);
      return {};
    },

    files: (module, stack) => programs.of(module, stack),
    filesChanged: () => programs.forget(),
  };

  const state: StateDriver = {
    async locate({ project, id, locator, store, moduleDir }) {
      const stack = stackName(id, locator);
      if (stack.length > LONGEST_NAME) {
        const message = `${id} is longer than the ${LONGEST_NAME} characters of a Pulumi stack's name`;
        throw failure("pulumi-long-name", message, { hint: "give it a shorter one in pulumi.stack" });
      }
      const name = { project: readProject(await moduleDir()).name, stack };
      const key = `.pulumi/${checkpointKey(name)}`;
      const backend = textOf(field(locator, "backend"));
      if (backend === undefined)
        return { uri: store.uri(`${project}/${key}`), details: { ...name, prefix: `${project}/` } };
      return { uri: `${backend.replace(/\/?(\?.*)?$/s, "")}/${key}`, details: { ...name, backend } };
    },

    async read(access) {
      const stack = stackAt(access);
      const checkpoint = await stack.read();
      if (checkpoint === undefined) return NO_STATE;
      return {
        exists: true,
        applied: holdsResources(checkpoint),
        // The text holds the time of saving to the nanosecond, so its digest is no help in guessing a value.
        version: sha256(checkpoint.text).slice(0, 16),
        async outputs() {
          const { paths } = await stack.record();
          const outputs = await storedOutputs(checkpoint, paths, (key) => keys.open(key, holderOf(access)));
          host.addSecret(outputs);
          return outputs;
        },
      };
    },

    lockHolder: (access) => stackAt(access).lockHolder(),
    unlock: (access) => stackAt(access).unlock(),
    move: (from, to) => stackAt(from).moveTo(stackAt(to)),
  };

  async function prepare(job: Job): Promise<Session> {
    const variable = PASSPHRASE_VARIABLES.find((name) => job.work.env[name] !== host.env[name]);
    if (variable !== undefined) {
      throw failure("pulumi-no-passphrase", `${variable} can't be in env_vars: outputs are read without them`, {
        at: job.stack.positionOf(["env_vars", variable]),
        hint: "set pulumi.passphrase instead",
      });
    }
    const passphrase = textOf(field(job.stack.settings, "passphrase")) ?? job.work.env.PULUMI_CONFIG_PASSPHRASE;
    if (passphrase !== undefined) host.addSecret(new Secret(passphrase));
    return new PulumiSession(job, new WorkFolder(job, stackAt(job.state), await job.copy(), keys, host));
  }

  // These are what `pulumi install` makes for a remote source. They are worth keeping between runs.
  return { source, state, run: { prepare, toolFiles: /^(node_modules|\.venv|venv)$/ } };
}
