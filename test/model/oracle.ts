import { attributesOf, type Deployment, expected, fits, isTracked, resourcesOf } from "./expected.ts";
import { chainOf, codeOf, type Project, type Stack, stacksOf } from "./project.ts";
import type { Answer, Command, RunCommand } from "./stackctl.ts";
import { type Change, PLANTED, secretsOf, stateAt, stateUri, UNKNOWN, type World } from "./world.ts";

export type Rule =
  | "an apply stays within its approval"
  | "nothing exists twice"
  | "status is true"
  | "no secret is shown"
  | "an ordinary workflow is not refused"
  | "a run that succeeds has done its work"
  | "protect and the gate hold";

export class Violation extends Error {
  constructor(
    readonly rule: Rule,
    ...details: unknown[]
  ) {
    super(
      [`Broken: ${rule}`, ...details.map((one) => (typeof one === "string" ? one : JSON.stringify(one)))].join("\n"),
    );
  }
}

/** What a person saw of one stack. */
interface Review extends Pick<Deployment, "context" | "hooks"> {
  readonly changes: readonly Change[];
  readonly deferred: boolean;
  /** All that the plan was made from. While this stays the same, the approval must pass. */
  readonly basis: string;
}

/** Judges stackctl by what the tool, the hooks and the cloud saw. It uses no code of stackctl's, and reads no receipt. */
export class Oracle {
  // Everything here is kept by label.
  /** What the last apply that reached its end ran with, unless another has started since. */
  readonly #ran = new Map<string, Pick<Deployment, "context" | "hooks">>();
  /** What the last apply did, if it succeeded and nothing has touched the state since. */
  readonly #settled = new Map<string, { readonly deployment: string; readonly serial?: number }>();
  /** The code and the image of each apply that reached its end, and whether stackctl reported its success. */
  readonly #releases: { label: string; code: string; image?: string; reported: boolean }[] = [];
  /** The stacks of runs that were killed, until someone has cleared up. */
  readonly cutOff = new Set<string>();
  #saved = new Map<string, Review>();

  constructor(private readonly world: World) {}

  /** Call this before a command, and what it returns afterwards. */
  watch(command: Command): (answer: Answer) => void {
    const { world } = this;
    const { project } = world;
    const stacks = "ids" in command ? stacksOf(project).filter(({ id }) => command.ids.includes(id)) : [];
    const excused = new Set(stacks.filter((stack) => this.#mayRefuse(command as RunCommand, stack)));
    const reviews = new Map(stacks.map((stack) => [stack.label, this.#emptyReview(stack)]));
    return (answer) => {
      this.checkAlways(answer);
      if (command.name === "status") this.#checkStatus(answer);
      if ("ids" in command) {
        this.#checkApproval(command, reviews);
        if (command.name !== "plan") for (const stack of stacks) this.#checkWork(command, project, stack, answer);
        for (const stack of stacks) if (this.#wasHindered(command, project, stack, answer)) excused.add(stack);
      }
      for (const error of world.process.killed ? [] : answer.errors) {
        if ([...excused].some(({ id }) => id === (error.stack ?? id))) continue;
        throw new Violation("an ordinary workflow is not refused", `${error.code}: ${error.message}`);
      }
    };
  }

  checkAlways({ errors }: Pick<Answer, "errors">): void {
    const { cloud, process } = this.world;
    const twin = cloud.find((one) =>
      cloud.some((o) => o !== one && o.label === one.label && o.address === one.address),
    );
    if (twin) throw new Violation("nothing exists twice", `${twin.label} has a second ${twin.address}`);
    const leak = process.output.find((text) => text.includes(PLANTED));
    if (leak) throw new Violation("no secret is shown", leak);
    const crash = errors.find(({ code }) => code === "internal-error");
    if (crash) throw new Violation("an ordinary workflow is not refused", crash.message);
  }

  #checkStatus({ statuses }: Answer): void {
    const { world } = this;
    for (const stack of stacksOf(world.project)) {
      const says = `${stack.id} is called ${statuses[stack.id]}`;
      if (statuses[stack.id] === "applied") {
        const wanted = expected(world, world.project, stack);
        const found = { resources: attributesOf(resourcesOf(world, stack)), ...this.#ran.get(stack.label) };
        if (!isTracked(world, stack)) throw new Violation("status is true", says, "but its state is not there");
        if (!fits(wanted, found)) throw new Violation("status is true", says, { wanted }, { found });
      } else if (this.#isSettled(stack)) throw new Violation("status is true", says, "but nothing has changed");
    }
  }

  #isSettled(stack: Stack): boolean {
    const { world } = this;
    const { deployment, serial } = this.#settled.get(stack.label) ?? {};
    if (!deployment || stateAt(world, stateUri(world, stack.id))?.serial !== serial) return false;
    return deployment === this.#fingerprint(world.project, stack);
  }

  /** Only a plan can tell that an edit makes no difference, so the features count as they are written. */
  #fingerprint(project: Project, stack: Stack): string {
    const { retry: _, protect: __, ...features } = stack.features;
    const token = features.env_vars === "token" && secretsOf(this.world).token;
    return JSON.stringify([features, token, expected(this.world, project, stack)]);
  }

  #emptyReview(stack: Stack): Review {
    const { context, hooks } = expected(this.world, this.world.project, stack, { upstreamId: UNKNOWN });
    return { context, hooks, changes: [], deferred: false, basis: this.#basis(stack) };
  }

  #basis(stack: Stack): string {
    const { world } = this;
    const chain = chainOf(stack).map(({ id, features }) => [id, features, world.objects.get(stateUri(world, id))]);
    return JSON.stringify([chain, world.rotations, world.project.images[stack.env]]);
  }

  /** Follows a run from its plans to its changes. */
  #checkApproval({ name, plans, person }: RunCommand, empty: ReadonlyMap<string, Review>): void {
    const shown = new Map(empty);
    const approved = name !== "plan" && plans ? this.#saved : new Map<string, Review>();
    if (name === "plan") this.#saved = approved;
    for (const fact of this.world.process.facts) {
      const { label } = fact;
      const blank = empty.get(label);
      if (!blank) continue;
      if (fact.kind === "planned") shown.set(label, { ...blank, changes: fact.changes, context: fact.context });
      if (fact.kind === "deferred") shown.set(label, { ...blank, deferred: true });
      if (fact.kind === "reviewed") approved.set(label, shown.get(label)!);
      if (!plans && !person) continue;

      const review = approved.get(label);
      const beyond =
        (fact.kind === "hook" && !fits(review?.hooks[fact.name], fact.command)) ||
        (fact.kind === "started" && !fits(review?.context, fact.context)) ||
        (fact.kind === "changed" && !review?.changes.some((one) => covers(one, fact.change)));
      if (!beyond) continue;
      throw new Violation("an apply stays within its approval", { ...review, basis: undefined }, fact);
    }
  }

  /** Checks what an apply or a destroy did to one stack, and remembers it. */
  #checkWork(command: RunCommand, project: Project, stack: Stack, { statuses, errors }: Answer): void {
    const { world } = this;
    const { label, features } = stack;
    const facts = world.process.facts.filter((fact) => fact.label === label);
    const started = facts.findLast((fact) => fact.kind === "started");
    const hooks = Object.fromEntries(
      facts.flatMap((fact) => (fact.kind === "hook" ? [[fact.name, fact.command]] : [])),
    );
    const finished = command.name === "apply" ? facts.find((fact) => fact.kind === "finished") : undefined;
    // A run that asks gives the statuses of its plans if it gets no further.
    const reported = ["applied", "unchanged", "destroyed"].includes(statuses[stack.id]!) && Boolean(started);
    const release = { label, code: codeOf(stack), image: features.image && project.images[stack.env] };

    const loses = facts.some((fact) => fact.kind === "changed" && /delete|replace/.test(fact.change.action));
    if (loses && features.protect && !command.allowDestroy) {
      throw new Violation("protect and the gate hold", `${stack.id} is protected, and lost a resource`);
    }
    if (started && command.name === "apply" && !this.#passesGate(project, stack, false)) {
      throw new Violation("protect and the gate hold", `${stack.id} ran what dev has not`, release);
    }

    if (world.process.killed || facts.some(({ kind }) => kind === "struck")) this.#settled.delete(label);
    if (world.process.killed || world.objects.has(`${stateUri(world, stack.id)}.lock`)) this.cutOff.add(label);
    if (started) for (const memory of [this.#ran, this.#settled]) memory.delete(label);
    if (started && finished) {
      this.#ran.set(label, { context: started.context, hooks });
      this.#releases.push({ ...release, reported });
    }
    if (reported && finished) {
      this.#settled.set(label, { deployment: this.#fingerprint(project, stack), serial: finished.serial });
    }

    const succeeded = errors.length === 0 && !world.process.interrupt.signal.aborted;
    if (!reported && !succeeded) return;
    const resources = attributesOf(resourcesOf(world, stack));
    const [wanted, found] =
      command.name === "destroy"
        ? [{}, resources]
        : [expected(world, project, stack), { resources, ...this.#ran.get(label) }];
    if (!fits(wanted, found))
      throw new Violation("a run that succeeds has done its work", stack.id, { wanted }, { found });
  }

  #passesGate(project: Project, stack: Stack, surely: boolean): boolean {
    if (stack.env === "dev" || project.prod !== "gated") return true;
    return this.#releases.some(({ label, code, image, reported }) => {
      const same = code === codeOf(stack) && (!stack.features.image || image === project.images.prod);
      return same && label.endsWith(`/${stack.role}`) && (reported || !surely);
    });
  }

  /** Whether there is a reason to refuse a stack, as things stand before the command. */
  #mayRefuse(command: RunCommand, stack: Stack): boolean {
    const { world } = this;
    const { name, ids, plans, allowDestroy } = command;
    const all = stacksOf(world.project);
    const [, ...upstream] = chainOf(stack);
    const hasOutputs = ({ id }: Stack) => stateAt(world, stateUri(world, id))?.outputs !== undefined;
    const guarded = stack.features.protect && !allowDestroy;
    if (chainOf(stack).some((one) => this.cutOff.has(one.label) || !isTracked(world, one))) return true;
    if (name === "destroy") {
      // A dependency that has left the files holds until its dependent is applied again.
      const later = all.slice(all.findIndex(({ id }) => id === stack.id) + 1).filter(({ env }) => env === stack.env);
      const stays = (one: Stack) =>
        resourcesOf(world, one).length > 0 && !(ids.includes(one.id) && isTracked(world, one));
      return guarded || (!allowDestroy && later.some(stays)) || !upstream.every(hasOutputs);
    }
    if (name === "plan") return false;
    const server = resourcesOf(world, stack).find(({ address }) => address === "server");
    if (guarded && server && server.attributes.zone !== stack.features.zone) return true;
    if (upstream.some((one) => !ids.includes(one.id) && !hasOutputs(one))) return true;
    const review = this.#saved.get(stack.label);
    return plans !== undefined && (!review || review.deferred || review.basis !== this.#basis(stack));
  }

  /** Whether a reason to refuse a stack came up during the command. */
  #wasHindered(command: RunCommand, project: Project, stack: Stack, { statuses }: Answer): boolean {
    const { world } = this;
    const struck = world.process.facts.some(({ kind, label }) => kind === "struck" && label === stack.label);
    const retried = stack.features.retry && world.process.mishap?.kind === "the tool is throttled";
    if (struck && !retried) return true;
    if (command.name !== "apply" || stack.env === "dev" || project.prod !== "gated") return false;
    const namesake = stacksOf(project).find(({ role }) => role === stack.role)!;
    const inDoubt =
      this.cutOff.has(namesake.label) || !isTracked(world, namesake) || statuses[namesake.id] === "failed";
    return inDoubt || !this.#passesGate(project, stack, true);
  }
}

function covers(approved: Change, done: Change): boolean {
  const action = approved.action === done.action || (approved.action === "replace" && done.action === "update");
  return action && approved.address === done.address && fits(approved.after, done.after);
}
