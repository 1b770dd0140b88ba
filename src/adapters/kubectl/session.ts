import { toPlain } from "../../core/json.ts";
import type { Env } from "../../host/runner.ts";
import type {
  ApplicablePlan,
  Applied,
  Deferral,
  DriftFindings,
  DriverHost,
  Findings,
  Job,
  Session,
  WorkCopy,
} from "../adapter.ts";
import { outputChanges } from "../output-changes.ts";
import { clearOwnState } from "../own-state.ts";
import { carryOut } from "./apply.ts";
import { openContext } from "./context.ts";
import { findDrift } from "./drift.ts";
import { readStored } from "./inventory.ts";
import { connect, keepKubeconfigChanges } from "./kubeconfig.ts";
import { loadManifests, type Manifest, withoutDuplicates } from "./manifests.ts";
import { mapAt, typeOf } from "./objects.ts";
import { planApply, planDestroy, present } from "./plan.ts";
import { withPinnedBases } from "./remote-bases.ts";
import { type Settings, settingsSchema } from "./settings.ts";
import { readSource } from "./source.ts";
import { UnknownKinds } from "./steps.ts";
import { NoCluster } from "./transient.ts";

const NO_FINDINGS: Findings = { changes: [], display: [], notes: [] };

export class KubectlSession implements Session {
  readonly #settings: Settings;
  #latest?: { readonly plan: ApplicablePlan; readonly apply: () => Promise<Applied> };

  constructor(
    private readonly job: Job,
    private readonly copy: WorkCopy,
    private readonly host: DriverHost,
  ) {
    this.#settings = settingsSchema.parse(toPlain(job.settings));
  }

  async plan(mode: "normal" | "destroy"): Promise<ApplicablePlan | Deferral> {
    const { job } = this;
    this.#latest = undefined;
    const stored = await readStored(job);
    if (mode === "destroy" && !stored?.inventory.objects.length) {
      // With nothing to delete, it doesn't matter whether the cluster is still there.
      const changes = outputChanges(stored?.outputs ?? {}, {});
      const plan = {
        ...NO_FINDINGS,
        kind: "applicable",
        mode,
        changes,
        outputs: {},
        native: async () => ({}),
      } as const;
      this.#latest = { plan, apply: () => clearOwnState(job).then(() => ({ complete: true, notes: [] })) };
      return plan;
    }

    const manifests = mode === "normal" ? await this.#manifests() : undefined;
    try {
      const context = await openContext(job, this.#settings, stored, this.host);
      const work = await (manifests ? planApply(context, manifests) : planDestroy(context));
      this.host.addSecret(work.outputs);
      const plan = present(context, work);
      this.#latest = { plan, apply: () => carryOut(context, work, plan.changes) };
      return plan;
    } catch (thrown) {
      const waitsFor = job.pendingDependencies;
      if (waitsFor.length === 0 || mode === "destroy") throw thrown;
      if (thrown instanceof NoCluster) return { kind: "deferred", reason: "its cluster isn't there yet", waitsFor };
      if (!(thrown instanceof UnknownKinds)) throw thrown;
      return { kind: "deferred", reason: `${thrown.diagnostics[0]?.message} yet`, waitsFor };
    }
  }

  apply(plan: ApplicablePlan): Promise<Applied> {
    if (this.#latest?.plan !== plan) throw new Error("only a session's latest plan can be applied");
    return this.#latest.apply();
  }

  async drift(): Promise<DriftFindings> {
    const stored = await readStored(this.job);
    if (!stored?.inventory.objects.length) return NO_FINDINGS;
    return findDrift(await openContext(this.job, this.#settings, stored, this.host));
  }

  async validate(): Promise<void> {
    withoutDuplicates(await this.#manifests());
  }

  async exec<T>(use: (place: { readonly cwd: string; readonly env: Env }) => Promise<T>): Promise<T> {
    const { job } = this;
    const { env } = await connect(job, this.#settings, this.host);
    return use({ cwd: this.copy.dir, env }).finally(() => keepKubeconfigChanges(job));
  }

  async #manifests(): Promise<Manifest[]> {
    const { job, copy, host } = this;
    const source = await readSource({ ...job.module, dir: copy.dir }, host.projectRoot, (path) => copy.original(path));
    const manifests = await loadManifests(await withPinnedBases(source, host, job.env), job);
    // The server's messages quote what it refuses.
    for (const { ref, body } of manifests) this.host.addSecret(typeOf(ref) === "Secret" ? mapAt(body, "data") : body);
    return manifests;
  }
}
