import type { Environment } from "../../config/model.ts";
import type { BackendPart } from "../../core/backend.ts";
import { gather } from "../../core/diagnostics.ts";
import type { Io } from "../../core/events.ts";
import { cached } from "../../core/once.ts";
import { repositoryOf } from "../../host/repository.ts";
import type { StateStore } from "../../state/store.ts";
import type { Context } from "./context.ts";

/** What each environment's backend lacks. */
export class MissingBackends {
  private constructor(
    private readonly context: Pick<Context, "backends" | "git">,
    private readonly parts: Map<Environment, readonly BackendPart[]>,
    private readonly withoutState: ReadonlySet<Environment>,
  ) {}

  static async find(
    context: Pick<Context, "backends" | "git">,
    environments: readonly Environment[],
  ): Promise<MissingBackends> {
    const asked = new Map<StateStore, Promise<readonly BackendPart[]>>();
    const withoutState = new Set<Environment>();
    const found = await gather(
      environments.map(async (environment) => {
        const store = await context.backends.store(environment);
        const parts = await cached(asked, store, async () => (await store.provisioner?.missing()) ?? []);
        if (parts.some(({ kind }) => kind === store.provisioner?.statePart)) withoutState.add(environment);
        return [environment, parts] as const;
      }),
    );
    return new MissingBackends(context, new Map(found), withoutState);
  }

  of(environment: Environment): readonly BackendPart[] {
    return this.parts.get(environment) ?? [];
  }

  lacksBucket(environment: Environment): boolean {
    return this.parts.has(environment) && this.withoutState.has(environment);
  }

  all(): BackendPart[] {
    return [...new Map([...this.parts.values()].flat().map((part) => [JSON.stringify(part), part])).values()];
  }

  /** Creates what these environments lack. */
  async create(environments: Iterable<Environment>, io: Io): Promise<void> {
    const { backends, git } = this.context;
    for (const environment of new Set(environments)) {
      if (this.of(environment).length === 0) continue;
      const created = (part: BackendPart): void => io.emit({ type: "backend-created", part });
      await (await backends.store(environment)).provisioner?.create(created, (await repositoryOf(git))?.address);
      this.parts.delete(environment);
    }
  }
}
