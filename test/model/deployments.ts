import { attributesOf, type Deployment, expected, fits, isTracked, resourcesOf } from "./expected.ts";
import { codeOf, type Project, type Stack } from "./project.ts";
import type { Answer, RunCommand } from "./stackctl.ts";
import { violation } from "./violation.ts";
import { secretsOf, stateAt, stateUri, type World, wasCutOff } from "./world.ts";

/** Knows what each stack really runs, and holds results and `status` to that. */
export class Deployments {
  /** What the last apply ran with, if the tool reached its end. By label. */
  readonly #ran = new Map<string, Pick<Deployment, "context" | "hooks">>();
  /** What the last apply was made from and the state that it left, if stackctl reported its success. By label. */
  readonly #settled = new Map<string, { readonly fingerprint: string; readonly serial?: number }>();
  /** Each apply in which the tool reached its end. */
  readonly #releases: { role: string; code: string; image?: string; reported: boolean }[] = [];

  constructor(private readonly world: World) {}

  checkStatus(stack: Stack, status: string | undefined): void {
    const { world } = this;
    const says = `${stack.id} is called ${status}`;
    if (status === "applied") {
      const [wanted, found] = [expected(world, world.project, stack), this.#found(stack)];
      if (!isTracked(world, stack)) throw violation("status is true", says, "but its state is not there");
      if (!fits(wanted, found)) throw violation("status is true", says, { wanted }, { found });
      return;
    }
    const { fingerprint, serial } = this.#settled.get(stack.label) ?? {};
    if (fingerprint !== this.#fingerprint(world.project, stack)) return;
    if (serial !== stateAt(world, stateUri(world, stack.id))?.serial) return;
    throw violation("status is true", says, "but nothing has changed");
  }

  /** Checks what an apply or a destroy did to one stack, and remembers it. `project` is as the run found it. */
  checkRun({ name, allowDestroy }: RunCommand, project: Project, stack: Stack, { statuses, errors }: Answer): void {
    const { world } = this;
    const { id, label, role, features } = stack;
    const facts = world.process.facts.filter((fact) => fact.label === label);
    const started = facts.findLast((fact) => fact.kind === "started");
    const finished = name === "apply" ? facts.find((fact) => fact.kind === "finished") : undefined;
    // A run that asks gives the statuses of its plans if it gets no further.
    const reported = Boolean(started) && ["applied", "unchanged", "destroyed"].includes(statuses[id]!);

    const loses = facts.some((fact) => fact.kind === "changed" && /delete|replace/.test(fact.change.action));
    if (loses && features.protect && !allowDestroy) {
      throw violation("protect and the gate hold", `${id} is protected, and lost a resource`);
    }
    if (started && name === "apply" && this.gateOf(project, stack) === "shut") {
      throw violation("protect and the gate hold", `${id} ran what dev has not`);
    }

    if (started) this.#ran.delete(label);
    if (started || wasCutOff(world.process) || facts.some(({ kind }) => kind === "struck")) this.#settled.delete(label);
    if (started && finished) {
      const hooks = facts.flatMap((fact) => (fact.kind === "hook" ? [[fact.name, fact.command]] : []));
      this.#ran.set(label, { context: started.context, hooks: Object.fromEntries(hooks) });
      this.#releases.push({ role, code: codeOf(stack), image: features.image && project.images[stack.env], reported });
      const fingerprint = this.#fingerprint(project, stack);
      if (reported) this.#settled.set(label, { fingerprint, serial: finished.serial });
    }

    if (!reported && (errors.length > 0 || world.process.interrupt.signal.aborted)) return;
    const found = name === "destroy" ? this.#found(stack).resources : this.#found(stack);
    const wanted = name === "destroy" ? {} : expected(world, project, stack);
    if (!fits(wanted, found)) throw violation("a run that succeeds has done its work", id, { wanted }, { found });
  }

  /** The gate may go either way where the release has run, but stackctl was cut off before it reported that. */
  gateOf(project: Project, stack: Stack): "open" | "shut" | "either" {
    if (stack.env === "dev" || project.prod !== "gated") return "open";
    const evidence = this.#releases.filter(({ role, code, image }) => {
      return role === stack.role && code === codeOf(stack) && (!stack.features.image || image === project.images.prod);
    });
    if (evidence.length === 0) return "shut";
    return evidence.some(({ reported }) => reported) ? "open" : "either";
  }

  #found(stack: Stack) {
    return { resources: attributesOf(resourcesOf(this.world, stack)), ...this.#ran.get(stack.label) };
  }

  /** Only a plan can tell that an edit makes no difference, so the features count as they are written. */
  #fingerprint(project: Project, stack: Stack): string {
    const { retry: _, protect: __, ...features } = stack.features;
    const token = features.env_vars === "token" && secretsOf(this.world).token;
    return JSON.stringify([features, token, expected(this.world, project, stack)]);
  }
}
