import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Checkout } from "./checkout.ts";
import { isTracked, resourcesOf } from "./expected.ts";
import { Oracle } from "./oracle.ts";
import { filesOf, type Project, ROLES, type Role, type Stack, stacksOf } from "./project.ts";
import type { Edit, Mishap, Scope, Sequence, Step, Trouble } from "./sequences.ts";
import { type Command, type RunCommand, stackctl } from "./stackctl.ts";
import {
  current,
  newProcess,
  outputsOf,
  replaceServer,
  saveState,
  stateAt,
  stateUri,
  type World,
  wasCutOff,
} from "./world.ts";

/** Plays a sequence in a new world. It rejects at the first step after which a rule is broken. */
export async function play({ stacks, prod, steps }: Sequence): Promise<void> {
  // On a disk, making and removing folders would take most of the time.
  const home = mkdtempSync(join(existsSync("/dev/shm") ? "/dev/shm" : tmpdir(), "stackctl-model-"));
  const user = new User(home, {
    name: "shop",
    bucket: "shop-state",
    prod,
    images: { dev: "shop:1", prod: "shop:1" },
    stacks: stacks.map((features, index) => ({ ...features, name: ROLES[index]! })),
  });
  try {
    for (const step of steps) {
      await user.take(step);
      // Until something is stored, no stack can pass for applied.
      if (current.world.objects.size > 0) await user.run({ name: "status" });
    }
  } finally {
    rmSync(home, { recursive: true });
  }
}

/** Someone who works on a project, with the oracle watching each of their commands. */
class User {
  readonly #world: World;
  readonly #oracle: Oracle;
  /** The command that carries out what `plan --out-dir` last saved. */
  #plans?: RunCommand;
  /** The id that a stack had when its state was last written, by label. */
  readonly #lastIds = new Map<string, string>();
  /** The stacks whose state was put right after a kill, which their next run acknowledges. */
  readonly #imported = new Set<string>();

  constructor(
    private readonly home: string,
    project: Project,
  ) {
    const checkout = new Checkout(home);
    const empty = { cloud: [], buckets: new Set<string>(), objects: new Map(), rotations: 0, serial: 0 };
    current.world = this.#world = { ...empty, project, checkout, process: newProcess() };
    this.#oracle = new Oracle(this.#world);
    this.#commit({});
  }

  async run(command: Command, { mishap, victim = "net", meanwhile }: Trouble = {}): Promise<void> {
    const stacks = "ids" in command ? this.#stacks({}).filter(({ id }) => command.ids.includes(id)) : [];
    const { id = "" } = stacks.findLast(({ role }) => role === victim) ?? stacks[0] ?? {};
    const acknowledge = stacks.filter(({ label }) => this.#imported.has(label)).map(({ id }) => id);
    const judge = this.#oracle.watch(command);
    const answer = await stackctl(this.#world, "ids" in command ? { ...command, acknowledge } : command, {
      mishap: mishap && { kind: mishap, id },
      meanwhile: meanwhile && (() => this.#edit(meanwhile)),
    });
    const { facts, output } = this.#world.process;
    for (const { label, id } of stacks) {
      if (facts.some((fact) => fact.kind === "started" && fact.label === label)) {
        this.#lastIds.set(label, id);
        this.#imported.delete(label);
      }
      const saved = command.name === "plan" && `${command.plans}/${id}.approval.json`;
      if (saved && existsSync(saved)) output.push(readFileSync(saved, "utf8"));
    }
    judge(answer);
  }

  async take(step: Step): Promise<void> {
    const world = this.#world;
    const { project, checkout } = world;
    const ids = this.#stacks(step as Scope).map(({ id }) => id);
    switch (step.do) {
      case "edit":
        return this.#edit(step);
      case "add a stack": {
        const name = ROLES[project.stacks.length];
        return name && this.#commit({ stacks: [...project.stacks, { name }] });
      }
      case "rename":
        return this.#rename(step.stack);
      case "rename and move":
        return this.#renameAndMove(step.stack, step.mishap);
      case "release":
        return this.#commit({ images: { ...project.images, [step.env]: `${project.images[step.env]}.1` } });
      case "promote":
        return this.#commit({ images: { ...project.images, prod: project.images.dev } });
      case "rotate secrets":
        return void world.rotations++;
      case "amend":
        return checkout.amend();
      case "clone":
        return checkout.clone(step.shallow ?? false);
      case "lose state":
      case "empty state":
        for (const uri of ids.map((id) => stateUri(world, id)).filter((uri) => world.objects.has(uri))) {
          if (step.do === "lose state") world.objects.delete(uri);
          else saveState(world, uri, { resources: [] });
        }
        return;
      case "replace by hand":
        for (const id of ids) replaceServer(world, id);
        return;
      case "unlock":
        return this.#unlock();
      case "recover":
        return this.#recover();
      case "misspell and apply": {
        // A stack that has no resources would rightly be made under the wrong name.
        const made = this.#stacks({}).filter((stack) => resourcesOf(world, stack).length > 0);
        if (made.length === 0) return;
        this.#commit({ [step.what]: project[step.what].replace("shop", "shpo") });
        if (step.inClone) checkout.clone(false);
        await this.run({ name: "apply", ids: made.map(({ id }) => id) });
        return this.#commit(project);
      }
      case "plan": {
        const plans = mkdtempSync(join(this.home, "plans-"));
        this.#plans = { name: step.destroy ? "destroy" : "apply", plans, ids };
        return this.run({ name: "plan", plans, ids, destroy: step.destroy });
      }
      case "apply plans":
        return this.#plans && this.run({ ...this.#plans, allowDestroy: step.allowDestroy }, step);
      case "apply":
        return this.run({ name: "apply", ids, resume: step.resume }, step);
      case "apply and say yes":
        return this.run({ name: "apply", ids, person: true }, step);
      case "destroy":
        return this.run({ name: "destroy", ids, allowDestroy: step.allowDestroy }, step);
    }
  }

  #rename(role: Role): void {
    const { stacks } = this.#world.project;
    const index = this.#indexOf(role);
    const name = stacks[index]!.name === ROLES[index] ? `main-${ROLES[index]}` : ROLES[index]!;
    this.#commit({ stacks: stacks.with(index, { ...stacks[index]!, name }) });
  }

  /** A move that is cut off is followed by a careless apply, and is run again unless that apply went through. */
  async #renameAndMove(role: Role, mishap: Mishap | undefined): Promise<void> {
    const { cutOff } = this.#oracle;
    const before = this.#stacks({ stack: role });
    const movable = (one: Stack) => isTracked(this.#world, one) && resourcesOf(this.#world, one).length > 0;
    if (cutOff.size > 0 || !before.every(movable)) return;
    this.#rename(role);
    for (const [index, { id, label }] of this.#stacks({ stack: role }).entries()) {
      const move = { name: "state move", from: before[index]!.id, to: id } as const;
      await this.run(move, { mishap });
      if (wasCutOff(this.#world.process)) {
        cutOff.add(label);
        await this.run({ name: "apply", ids: [id] });
        const applied = this.#lastIds.get(label) === id;
        for (const locked of [move.from, id]) await this.run({ name: "unlock", id: locked });
        if (!applied) await this.run(move);
        cutOff.delete(label);
      }
      this.#lastIds.set(label, id);
    }
  }

  async #unlock(): Promise<void> {
    for (const { id, label } of this.#stacks({}).filter(({ label }) => this.#oracle.cutOff.has(label))) {
      for (const locked of new Set([this.#lastIds.get(label) ?? id, id]))
        await this.run({ name: "unlock", id: locked });
    }
  }

  /** Does what the refusals advise: clears locks, restores or imports what the state lacks, and moves state. */
  async #recover(): Promise<void> {
    const world = this.#world;
    await this.#unlock();
    for (const stack of this.#stacks({})) {
      const { id, label } = stack;
      const last = this.#lastIds.get(label) ?? id;
      const resources = resourcesOf(world, stack);
      if (!isTracked(world, { ...stack, id: last })) {
        saveState(world, stateUri(world, last), { resources, outputs: outputsOf(resources) });
      }
      if (this.#oracle.cutOff.delete(label)) this.#imported.add(label);
      if (last === id || !stateAt(world, stateUri(world, last))) continue;
      await this.run({ name: "state move", from: last, to: id });
      this.#lastIds.set(label, id);
    }
  }

  #stacks({ env, stack }: Scope): Stack[] {
    const { project } = this.#world;
    const role = stack && ROLES[this.#indexOf(stack)];
    return stacksOf(project).filter(
      (one) => (!env || !project.prod || one.env === env) && one.role === (role ?? one.role),
    );
  }

  #indexOf(role: Role): number {
    return Math.min(ROLES.indexOf(role), this.#world.project.stacks.length - 1);
  }

  #edit({ stack, feature, to }: Edit): void {
    const { stacks } = this.#world.project;
    const index = this.#indexOf(stack);
    this.#commit({ stacks: stacks.with(index, { ...stacks[index]!, [feature]: to }) });
  }

  #commit(change: Partial<Project>): void {
    const world = this.#world;
    world.project = { ...world.project, ...change };
    world.checkout.commit(filesOf(world.project));
  }
}
