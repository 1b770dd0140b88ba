import type { Environment } from "../config/model.ts";
import type { Backend } from "../core/backend.ts";
import { cached } from "../core/once.ts";
import { createIdentities } from "../host/aws/identities.ts";
import type { Identities, Identity } from "../host/aws/identity.ts";
import type { Env } from "../host/runner.ts";
import { openStore } from "../state/open.ts";
import type { StateStore } from "../state/store.ts";

/** Reaches each environment's store as that environment. */
export class Backends {
  readonly identities: Identities;
  readonly #own = new Set<string>();
  readonly #stores = new Map<Identity, Map<string, StateStore>>();

  constructor(
    private readonly env: Env,
    readonly access: "read" | "write",
  ) {
    this.identities = createIdentities(env);
  }

  /** Names environments that the command works on. Any other is only read, through its `read_role` if it has one. */
  workOn(environments: Iterable<Environment>): void {
    for (const { name } of environments) this.#own.add(name);
  }

  async identity(environment: Environment): Promise<Identity> {
    const aws = await environment.aws();
    if (this.#own.has(environment.name)) return this.identities.get(aws, this.access);
    const { readRole } = await environment.state();
    return this.identities.get(readRole ? { ...aws, role: readRole, planRole: undefined } : aws, "read");
  }

  async store(environment: Environment): Promise<StateStore> {
    return this.open((await environment.state()).backend, await this.identity(environment));
  }

  /** Any store, also one that the files no longer name. */
  open(backend: Backend, identity: Identity): StateStore {
    const stores = cached(this.#stores, identity, () => new Map<string, StateStore>());
    return cached(stores, JSON.stringify(backend), () => openStore(backend, identity, this.env));
  }
}
