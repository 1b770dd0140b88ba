import { createParts, missingParts } from "../../bootstrap/bootstrap.ts";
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
    private readonly context: Pick<Context, "backends" | "env" | "git">,
    private readonly parts: Map<Environment, readonly BackendPart[]>,
  ) {}

  static async find(
    context: Pick<Context, "backends" | "env" | "git">,
    environments: readonly Environment[],
  ): Promise<MissingBackends> {
    const asked = new Map<StateStore, Promise<readonly BackendPart[]>>();
    const found = await gather(
      environments.map(async (environment) => {
        const store = await context.backends.store(environment);
        const { backend, identity } = store;
        if (backend.kind === "local") return [environment, []] as const;
        return [environment, await cached(asked, store, () => missingParts(backend, identity, context.env))] as const;
      }),
    );
    return new MissingBackends(context, new Map(found));
  }

  of(environment: Environment): readonly BackendPart[] {
    return this.parts.get(environment) ?? [];
  }

  lacksBucket(environment: Environment): boolean {
    return this.of(environment).some(({ kind }) => kind === "bucket");
  }

  all(): BackendPart[] {
    return [...new Map([...this.parts.values()].flat().map((part) => [JSON.stringify(part), part])).values()];
  }

  /** Creates what these environments lack. */
  async create(environments: Iterable<Environment>, io: Io): Promise<void> {
    const { backends, env, git } = this.context;
    for (const environment of new Set(environments)) {
      const { backend, identity } = await backends.store(environment);
      if (backend.kind === "local" || this.of(environment).length === 0) continue;
      const created = (part: BackendPart): void => io.emit({ type: "backend-created", part });
      await createParts(backend, identity, env, created, (await repositoryOf(git))?.address);
      this.parts.delete(environment);
    }
  }
}
