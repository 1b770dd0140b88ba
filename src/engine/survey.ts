import { gather } from "../core/diagnostics.ts";
import { environmentOf } from "../core/ids.ts";
import { refuseIfApplied, type Surroundings } from "./guards/new-state.ts";
import type { Permissions } from "./guards/permissions.ts";
import { guardSharedState } from "./guards/shared-state.ts";
import { guardVersions } from "./guards/versions.ts";
import { MissingBackends } from "./missing-backends.ts";
import { checkDefaultInputs } from "./misspelt-defaults.ts";
import { asOrphan, findOrphans, orphanWarning, type Remnant } from "./orphans.ts";
import type { Run } from "./run.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/** What a run learns of the backends before any tool starts. */
export class Survey {
  private constructor(
    readonly missing: MissingBackends,
    readonly orphans: readonly Remnant[],
  ) {}

  /** Also makes the checks that stop a whole run: accounts, versions, shared state, a backend that went astray. */
  static async take(run: Run, permissions: Permissions): Promise<Survey> {
    const { workspace, selection, io } = run;
    await checkDefaultInputs(workspace, selection.stacks, { download: true });
    await confirmAccounts(workspace, selection.stacks);
    const inUse = [...new Set(selection.stacks.map(({ environment }) => environment))];
    const looking = MissingBackends.find(workspace, inUse);
    const [missing, orphans] = await gather([
      looking,
      // A backend that is out of reach fails both, and is one problem.
      findOrphans(workspace, selection.environments).catch((thrown) => looking.then(() => Promise.reject(thrown))),
      guardSharedState(workspace, selection.stacks),
      guardVersions(workspace, selection.stacks),
    ]);
    const survey = new Survey(missing, orphans);
    const homeless = selection.stacks.filter(({ environment }) => missing.lacksBucket(environment));
    await gather(homeless.map((stack) => refuseIfApplied(stack, async () => orphans, permissions)));

    run.missingBackend = missing.all();
    run.orphans = orphans.map(asOrphan);
    if (run.missingBackend.length > 0) io.emit({ type: "backend-missing", parts: run.missingBackend });
    for (const orphan of run.orphans) run.report(orphanWarning(orphan));
    return survey;
  }

  /** The orphans that a stack may once have been: those of its environment, and of environments that are gone. */
  around({ environment, workspace }: Stack): Surroundings {
    const isNear = (name: string): boolean => name === environment.name || !workspace.project.environments.has(name);
    return { orphans: this.orphans.filter(({ receipt }) => isNear(environmentOf(receipt.id))) };
  }

  backendReady({ environment }: Stack): boolean {
    return this.missing.of(environment).length === 0;
  }
}

async function confirmAccounts({ backends }: Workspace, stacks: readonly Stack[]): Promise<void> {
  const identities = await gather(
    stacks.flatMap((stack) => [
      stack.outline().then(({ aws }) => backends.identities.get(aws, backends.access)),
      backends.identity(stack.environment),
    ]),
  );
  await gather([...new Set(identities)].map((identity) => identity.confirmAccount()));
}
