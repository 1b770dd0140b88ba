import { Deployments } from "./deployments.ts";
import { isTracked, resourcesOf } from "./expected.ts";
import { chainOf, type Project, type Stack, stacksOf } from "./project.ts";
import { Reviews } from "./reviews.ts";
import type { Answer, Command, RunCommand } from "./stackctl.ts";
import { violation } from "./violation.ts";
import { PLANTED, stateAt, stateUri, type World, wasCutOff } from "./world.ts";

/** Judges stackctl by what the tool, the hooks and the cloud saw. It uses no code of stackctl's, and reads no receipt. */
export class Oracle {
  /** The labels of the stacks of runs that were killed, until someone has cleared up. */
  readonly cutOff = new Set<string>();
  readonly #reviews: Reviews;
  readonly #deployments: Deployments;

  constructor(private readonly world: World) {
    this.#reviews = new Reviews(world);
    this.#deployments = new Deployments(world);
  }

  /** Call this before a command, and what it returns afterwards. */
  watch(command: Command): (answer: Answer) => void {
    const { world } = this;
    const checkRun = "ids" in command ? this.#watchRun(command) : undefined;
    return (answer) => {
      const names = world.cloud.map(({ label, address }) => `${address} of ${label}`);
      const twin = names.find((name, index) => names.indexOf(name) !== index);
      if (twin) throw violation("nothing exists twice", `there is a second ${twin}`);
      const leak = world.process.output.find((text) => text.includes(PLANTED));
      if (leak) throw violation("no secret is shown", leak);

      for (const stack of command.name === "status" ? stacksOf(world.project) : []) {
        this.#deployments.checkStatus(stack, answer.statuses[stack.id]);
      }
      const excused = checkRun?.(answer) ?? [];
      for (const { code, message, stack } of wasCutOff(world.process) ? [] : answer.errors) {
        if (code !== "internal-error" && excused.some(({ id }) => id === (stack ?? id))) continue;
        throw violation("an ordinary workflow is not refused", `${code}: ${message}`);
      }
    };
  }

  /** The check returns the stacks that had a reason to fail. */
  #watchRun(command: RunCommand): (answer: Answer) => Stack[] {
    const { world } = this;
    const { project } = world;
    const stacks = stacksOf(project).filter(({ id }) => command.ids.includes(id));
    const refusable = stacks.filter((stack) => this.#mayRefuse(command, stack));
    const checkApprovals = this.#reviews.watch(command, stacks);
    return (answer) => {
      checkApprovals();
      for (const stack of command.name === "plan" ? [] : stacks) {
        this.#deployments.checkRun(command, project, stack, answer);
        if (wasCutOff(world.process) || world.objects.has(`${stateUri(world, stack.id)}.lock`))
          this.cutOff.add(stack.label);
      }
      return [...refusable, ...stacks.filter((stack) => this.#wasHindered(command, project, stack, answer))];
    };
  }

  /** Whether there is a reason to refuse a stack, as things stand before the command. */
  #mayRefuse({ name, ids, plans, destroy, allowDestroy }: RunCommand, stack: Stack): boolean {
    const { world } = this;
    if (chainOf(stack).some((one) => this.#isInDoubt(one))) return true;
    if (name === "plan" && !destroy) return false;
    if (name !== "plan" && plans && !this.#reviews.isFresh(stack)) return true;

    const guarded = stack.features.protect && !allowDestroy;
    const unapplied = chainOf(stack.upstream).filter(({ id }) => !stateAt(world, stateUri(world, id))?.outputs);
    if (name === "destroy" || destroy) {
      // Any later stack may be a dependent, since a reference that has left the files holds until the next apply.
      const all = stacksOf(world.project).filter(({ env }) => env === stack.env);
      const later = all.slice(all.findIndex(({ id }) => id === stack.id) + 1);
      const stays = (one: Stack) =>
        resourcesOf(world, one).length > 0 && !(ids.includes(one.id) && isTracked(world, one));
      return guarded || (!allowDestroy && later.some(stays)) || unapplied.length > 0;
    }
    const server = resourcesOf(world, stack).find(({ address }) => address === "server");
    if (guarded && server && server.attributes.zone !== stack.features.zone) return true;
    return unapplied.some(({ id }) => !ids.includes(id));
  }

  /** Whether a reason to fail came up during the command. */
  #wasHindered({ name }: RunCommand, project: Project, stack: Stack, { statuses }: Answer): boolean {
    const { facts, mishap } = this.world.process;
    const retried = stack.features.retry && mishap?.kind === "the tool is throttled";
    if (!retried && facts.some(({ kind, label }) => kind === "struck" && label === stack.label)) return true;
    // Hooks run in the repository itself, so they are rightly stopped once that has changed under the run.
    if (this.world.project !== project && (stack.features.before_apply ?? stack.features.after_apply)) return true;
    if (name !== "apply" || stack.env === "dev" || project.prod !== "gated") return false;
    const namesake = stacksOf(project).find(({ role }) => role === stack.role)!;
    if (this.#isInDoubt(namesake) || statuses[namesake.id] === "failed") return true;
    return this.#deployments.gateOf(project, stack) !== "open";
  }

  #isInDoubt(stack: Stack): boolean {
    return this.cutOff.has(stack.label) || !isTracked(this.world, stack);
  }
}
