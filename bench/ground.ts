import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { S3 } from "@aws-sdk/client-s3";
import { REPOSITORY } from "../lab/environment.ts";
import {
  type Estate,
  type Files,
  floorFiles,
  moduleFiles,
  stackctlFiles,
  stateKey,
  terragruntFiles,
  writeFiles,
} from "./estate.ts";
import type { Command, Meter } from "./measure.ts";

const LOCK_FILE = ".terraform.lock.hcl";

export const stackctl = (cwd: string, ...args: string[]): Command => ({
  cwd,
  argv: ["node", path.join(REPOSITORY, "bin/run.js"), ...args],
});

/** An estate whose first environment is applied. */
export interface Applied {
  /** With a lock file in each module, as a repository would have. */
  readonly estate: Estate;
  /** Holds an initialised folder for each stack, named after it. */
  readonly floor: string;
}

interface State {
  readonly outputs: Record<string, { readonly value: string }>;
  readonly resources: readonly { readonly module: string; readonly instances: readonly object[] }[];
}

/** Where the rows set up their work: a scratch folder, and moto. */
export class Ground {
  constructor(
    readonly meter: Meter,
    private readonly dir: string,
    private readonly endpoint: string,
  ) {}

  folder(files: Files): string {
    return writeFiles(mkdtempSync(path.join(this.dir, "project-")), files);
  }

  stackctl(estate: Estate): string {
    return this.folder(stackctlFiles(estate));
  }

  terragrunt(estate: Estate): string {
    return path.join(this.folder(terragruntFiles(estate, this.endpoint)), "live");
  }

  /**
   * Applies all the stacks as modules of one root, and cuts that state into one for each: with the AWS provider, that
   * takes seconds in place of minutes. Every measured plan must find no changes, which shows that the cut is sound.
   */
  async apply(estate: Estate): Promise<Applied> {
    const env = estate.environments[0] as string;
    const calls = estate.stacks.map(
      ({ name, module, upstream }) => `module "${name}" {
  source   = "./modules/${module}"
  name     = "${env}-${name}"
  upstream = [${upstream.map((other) => `module.${other}.id`).join(", ")}]
}
output "${name}" { value = module.${name}.id }
`,
    );
    const root = this.folder({ ...moduleFiles(estate), "main.tf": calls.join("") });
    await this.meter.run({ cwd: root, argv: ["tofu", "init"] });
    await this.meter.run({ cwd: root, argv: ["tofu", "apply", "-auto-approve"] });
    await this.meter.run(stackctl(this.stackctl(estate), "bootstrap", "--yes"));
    const whole: State = JSON.parse(readFileSync(path.join(root, "terraform.tfstate"), "utf8"));
    for (const { name } of estate.stacks) await this.#upload(estate, `${env}/${name}`, stateOf(name, whole));

    const lock = path.join(root, LOCK_FILE);
    const locked: Files = existsSync(lock) ? { [LOCK_FILE]: readFileSync(lock, "utf8") } : {};
    const modules = Object.entries(estate.modules).map(([name, files]) => [name, { ...files, ...locked }]);
    const applied = { ...estate, modules: Object.fromEntries(modules) };
    // It changes nothing, and leaves the receipts that an estate run by stackctl has.
    await this.meter.run(stackctl(this.stackctl(applied), "apply", "--yes"));
    const ids = new Map(Object.entries(whole.outputs).map(([name, { value }]) => [name, value]));
    const floor = this.folder(floorFiles(applied, env, this.endpoint, ids));
    await this.#initialise(floor, applied, env);
    return { estate: applied, floor };
  }

  /** The folders differ only in their state's key, so the first one's `init` serves them all. */
  async #initialise(floor: string, estate: Estate, env: string): Promise<void> {
    const [first, ...others] = estate.stacks.map(({ name }) => name) as [string, ...string[]];
    await this.meter.run({ cwd: path.join(floor, first), argv: ["tofu", "init"] });
    for (const name of others) {
      const data = path.join(floor, name, ".terraform");
      cpSync(path.join(floor, first, ".terraform"), data, { recursive: true, verbatimSymlinks: true });
      const record = path.join(data, "terraform.tfstate");
      const text = readFileSync(record, "utf8");
      writeFileSync(record, text.replace(stateKey(estate, `${env}/${first}`), stateKey(estate, `${env}/${name}`)));
    }
  }

  async #upload(estate: Estate, id: string, Body: string): Promise<void> {
    const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
    const config = { endpoint: this.endpoint, region: "us-east-1", credentials };
    const Key = stateKey(estate, id);
    await new S3({ ...config, forcePathStyle: true }).putObject({ Bucket: estate.name, Key, Body });
    const Digest = { S: createHash("md5").update(Body).digest("hex") };
    const Item = { LockID: { S: `${estate.name}/${Key}-md5` }, Digest };
    await new DynamoDB(config).putItem({ TableName: `${estate.name}-locks`, Item });
  }
}

function stateOf(name: string, whole: State): string {
  const resources = whole.resources
    .filter(({ module }) => module === `module.${name}`)
    .map((resource) => ({
      ...resource,
      module: undefined,
      instances: resource.instances.map((instance) => ({ ...instance, dependencies: undefined })),
    }));
  const state = JSON.stringify({ ...whole, outputs: { id: whole.outputs[name] }, resources });
  // A provider's address names the module that configured it.
  return state.replaceAll(`"module.${name}.provider[`, '"provider[');
}
