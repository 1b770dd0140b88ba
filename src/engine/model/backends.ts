import type { Environment } from "../../config/model.ts";
import type { Backend } from "../../core/backend.ts";
import { cached } from "../../core/once.ts";
import { createIdentities } from "../../host/aws/identities.ts";
import type { Identities, Identity } from "../../host/aws/identity.ts";
import type { Env } from "../../host/runner.ts";
import { openStore } from "../../state/open.ts";
import type { StateStore } from "../../state/store.ts";

/**
 * Reaches each environment's store. A target, which the command works on, is reached as itself. Any other environment
 * is only read, through its `read_role` if it has one.
 */
export class Backends {
  private constructor(
    readonly identities: Identities,
    readonly access: "read" | "write",
    /** Opens any store, also one that the files no longer name. */
    readonly open: (backend: Backend, identity: Identity) => StateStore,
    private readonly targets: ReadonlySet<Environment>,
  ) {}

  static forEnv(env: Env, access: "read" | "write"): Backends {
    const opened = new Map<Identity, Map<string, StateStore>>();
    const open = (backend: Backend, identity: Identity): StateStore => {
      const stores = cached(opened, identity, () => new Map<string, StateStore>());
      return cached(stores, JSON.stringify(backend), () => openStore(backend, identity, env));
    };
    return new Backends(createIdentities(env), access, open, new Set());
  }

  /** The same backends, with these environments as further targets. */
  targeting(environments: Iterable<Environment>): Backends {
    const targets = new Set([...this.targets, ...environments]);
    return targets.size === this.targets.size ? this : new Backends(this.identities, this.access, this.open, targets);
  }

  async identity(environment: Environment): Promise<Identity> {
    const aws = await environment.aws();
    if (this.targets.has(environment)) return this.identities.get(aws, this.access);
    const { readRole } = await environment.state();
    return this.identities.get(readRole ? { ...aws, role: readRole, planRole: undefined } : aws, "read");
  }

  async store(environment: Environment): Promise<StateStore> {
    return this.open((await environment.state()).backend, await this.identity(environment));
  }
}
