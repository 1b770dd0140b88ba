import { readFileSync } from "node:fs";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Environment } from "../config/model.ts";
import type { AwsSettings, Backend } from "../core/backend.ts";
import { once } from "../core/once.ts";
import { Ledger } from "../state/ledger.ts";
import type { Workspace } from "./workspace.ts";

const FILE = "backends.json";
const VERSION = 1;

/** Where an environment was once seen to have state. */
interface Site {
  readonly environment: string;
  readonly project: string;
  readonly backend: Backend;
  readonly aws: AwsSettings;
}

/**
 * What `.stackctl/` remembers of backends. Receipts can't tell that a bucket, an environment or the project was
 * renamed, because they stay behind with the state.
 */
export class FormerBackends {
  constructor(private readonly workspace: Workspace) {}

  /** Notes that the environment has state in its present backend. */
  async remember(environment: Environment): Promise<void> {
    const site = await this.#present(environment);
    const sites = this.#sites();
    if (sites.some((one) => one.environment === site.environment && samePlace(one, site))) return;
    sites.push(site);
    writeFileAtomic.sync(this.workspace.data.path(FILE), JSON.stringify({ version: VERSION, sites }), { mode: 0o600 });
  }

  /** The other places where the environment was seen to have state. */
  async remembered(environment: Environment): Promise<Ledger[]> {
    const present = await this.#present(environment);
    const others = this.#sites().filter((one) => one.environment === environment.name && !samePlace(one, present));
    return others.map((site) => this.#ledger(site));
  }

  /** Those, and the local folder, where every project starts and which needs no memory. */
  async candidates(environment: Environment): Promise<Ledger[]> {
    const present = await this.#present(environment);
    const local = present.backend.kind === "local" ? [] : [this.#ledger({ ...present, backend: this.#local() })];
    return [...(await this.remembered(environment)), ...local];
  }

  /** The places of environments that have left the files. */
  vanished(): Ledger[] {
    const { environments } = this.workspace.project;
    return this.#sites()
      .filter((site) => !environments.has(site.environment))
      .map((site) => this.#ledger(site));
  }

  readonly #sites = once((): Site[] => {
    try {
      const { version, sites } = JSON.parse(readFileSync(this.workspace.data.peek(FILE), "utf8"));
      return version === VERSION ? sites : [];
    } catch {
      // It is a cache: without it there is nothing to remember.
      return [];
    }
  });

  async #present(environment: Environment): Promise<Site> {
    const [{ backend }, aws] = await Promise.all([environment.state(), environment.aws()]);
    return { environment: environment.name, project: this.workspace.project.name, backend, aws };
  }

  #local(): Backend {
    return { kind: "local", dir: join(this.workspace.options.root, "stackctl.state") };
  }

  #ledger({ project, backend, aws }: Site): Ledger {
    const store = this.workspace.backends.storeAt(backend.kind === "local" ? this.#local() : backend, aws);
    return new Ledger(store, project);
  }
}

function samePlace(a: Site, b: Site): boolean {
  const place = ({ backend }: Site): string => (backend.kind === "s3" ? `${backend.bucket} ${backend.endpoint}` : "");
  return a.project === b.project && place(a) === place(b);
}
