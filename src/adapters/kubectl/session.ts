import {
  type ApplicablePlan,
  type Applied,
  type CommandPlace,
  type DriftFindings,
  type DriverHost,
  type Job,
  NO_FINDINGS,
  type PlanMode,
  type PlanResult,
  type Session,
  type WorkCopy,
} from "../contract/index.ts";
import { applyPlan } from "../kubernetes/apply.ts";
import { openContext } from "../kubernetes/context.ts";
import { findDrift } from "../kubernetes/drift.ts";
import { UnknownKinds } from "../kubernetes/dry-run.ts";
import { readStored } from "../kubernetes/inventory.ts";
import { connect, keepKubeconfigChanges } from "../kubernetes/kubeconfig.ts";
import { withoutDuplicates } from "../kubernetes/manifests.ts";
import { type Manifest, typeOf } from "../kubernetes/objects.ts";
import { planApply, planDestroy, toPlan } from "../kubernetes/plan.ts";
import { NoCluster } from "../kubernetes/program.ts";
import { outputChanges } from "../output-changes.ts";
import { clearOwnState } from "../own-state.ts";
import { mapAt } from "../value-at.ts";
import { withPinnedBases } from "./kustomize.ts";
import { loadManifests } from "./manifests.ts";
import { readSource } from "./source.ts";

export class KubectlSession implements Session {
  #latest?: { readonly plan: ApplicablePlan; readonly apply: () => Promise<Applied> };

  constructor(
    private readonly job: Job,
    private readonly copy: WorkCopy,
    private readonly host: DriverHost,
  ) {}

  async plan(mode: PlanMode): Promise<PlanResult> {
    const { job } = this;
    this.#latest = undefined;
    const stored = await readStored(job.state);
    if (mode === "destroy" && !stored?.inventory.objects.length) {
      // With nothing to delete, it doesn't matter whether the cluster is still there.
      const changes = outputChanges(stored?.outputs ?? {}, {});
      const empty = { ...NO_FINDINGS, outputs: {}, native: async () => ({}) };
      const plan = { ...empty, kind: "applicable", mode, changes } as const;
      this.#latest = { plan, apply: () => clearOwnState(job.state).then(() => ({ complete: true, notes: [] })) };
      return plan;
    }

    const manifests = mode === "normal" ? await this.#manifests() : undefined;
    try {
      const context = await openContext(job, this.host, stored);
      const work = await (manifests ? planApply(context, manifests) : planDestroy(context));
      this.host.addSecret(work.outputs);
      const plan = toPlan(context, work);
      this.#latest = { plan, apply: () => applyPlan(context, work, plan.changes) };
      return plan;
    } catch (thrown) {
      const waitsFor = job.stack.pendingDependencies;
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
    const stored = await readStored(this.job.state);
    if (!stored?.inventory.objects.length) return NO_FINDINGS;
    return findDrift(await openContext(this.job, this.host, stored));
  }

  async validate(): Promise<void> {
    withoutDuplicates(await this.#manifests());
  }

  async exec<T>(use: (place: CommandPlace) => Promise<T>): Promise<T> {
    const { stack, work } = this.job;
    const { env } = await connect(stack, work, this.host);
    return use({ cwd: this.copy.dir, env }).finally(() => keepKubeconfigChanges(work));
  }

  async #manifests(): Promise<Manifest[]> {
    const { job, copy, host } = this;
    const module = { ...job.stack.module, dir: copy.dir };
    const source = await readSource(module, host.projectRoot, (path) => copy.original(path));
    const manifests = await loadManifests(await withPinnedBases(source, host, job.work.env), job);
    // The server's messages quote what it refuses.
    for (const { ref, body } of manifests) this.host.addSecret(typeOf(ref) === "Secret" ? mapAt(body, "data") : body);
    return manifests;
  }
}
