import { rmSync } from "node:fs";
import path from "node:path";
import { once } from "../src/core/once.ts";
import { type Estate, type Files, levels, moduleOf, numbered } from "./estate.ts";
import { type Applied, type Ground, stackctl } from "./ground.ts";
import type { Command } from "./measure.ts";
import type { Contender, Race, Target } from "./race.ts";

export interface Row {
  /** How often it runs, unless `--runs` says. */
  readonly runs: number;
  readonly setUp: () => Promise<Race>;
}

export const [OURS, FLOOR, DEFAULT, BEST] = ["stackctl", "floor", "Terragrunt", "Terragrunt, tuned"];

export const RESOURCE = 'resource "terraform_data" "this" { input = [var.name, var.upstream] }';
const PLAIN = moduleOf(RESOURCE, "terraform_data.this.id");

export function estateOf(
  name: string,
  environments: number,
  depth: number,
  width: number,
  module: Files = PLAIN,
): Estate {
  const modules = numbered("m", Math.min(width, 10));
  return {
    name: `bench-${name}`,
    environments: numbered("e", environments),
    stacks: levels(depth, width, modules),
    modules: Object.fromEntries(modules.map((one) => [one, module])),
  };
}

export const time = (of: string, to: string, bound: { atMost: number } | { atLeast: number }): Target => ({
  of,
  to,
  measure: "wall",
  ...bound,
});
export const memory = (of: string, to: string, atMost: number): Target => ({ of, to, measure: "memory", atMost });
export const fixed = (name: string, command: Command, warmUp = false): Contender => ({
  name,
  command: () => command,
  warmUp,
});

/** Every plan asks for the detailed exit code, so one that finds a change stops the benchmark. */
const TOFU_PLAN = ["plan", "-lock=false", "-input=false", "-no-color", "-detailed-exitcode"];

export function floorOf({ floor }: Applied, stacks: string, parallelism: number): Contender {
  const script = `printf '%s\\n' ${stacks} | xargs -P${parallelism} -I{} tofu -chdir={} ${TOFU_PLAN.join(" ")}`;
  return fixed(FLOOR, { cwd: floor, argv: ["sh", "-c", script] });
}

/** The three orchestrators on one applied estate, each in a checkout of its own. */
export class Checkouts {
  readonly ours: string;
  readonly #entries: readonly { readonly name: string; readonly command: Command; readonly reset: () => void }[];
  readonly #used = new Set<string>();

  constructor(ground: Ground, { estate }: Applied, parallelism: number) {
    const slots = ["--parallelism", String(parallelism)];
    const remove = (dir: string): void => rmSync(dir, { recursive: true, force: true });
    const terragrunt = (name: string, ...flags: string[]) => {
      const cwd = ground.terragrunt(estate);
      const argv = ["terragrunt", "run", "--all", "--non-interactive", ...slots, ...flags, "--", ...TOFU_PLAN] as const;
      const caches = estate.stacks.map((stack) => path.join(cwd, "e0", stack.name, ".terragrunt-cache"));
      return { name, command: { cwd, argv }, reset: () => caches.forEach(remove) };
    };
    this.ours = ground.stackctl(estate);
    const command = stackctl(this.ours, "plan", "--detailed-exitcode", ...slots);
    this.#entries = [
      { name: OURS, command, reset: () => remove(path.join(this.ours, ".stackctl")) },
      terragrunt(DEFAULT),
      terragrunt(BEST, "--experiment", "dependency-fetch-output-from-state"),
    ];
  }

  warm(): Contender[] {
    return this.#entries.map(({ name, command }) => fixed(name, command, !this.#used.has(name)));
  }

  /** These leave the checkouts warm. */
  fresh(): Contender[] {
    return this.#entries.map(({ name, command, reset }) => ({
      name,
      command: () => {
        reset();
        this.#used.add(name);
        return command;
      },
    }));
  }
}

/** Applies an estate on first use, and gives those who plan it with parallelism 2. */
export function planning(ground: Ground, estate: Estate): () => Promise<{ floor: Contender; checkouts: Checkouts }> {
  return once(async () => {
    const applied = await ground.apply(estate);
    return { floor: floorOf(applied, "*", 2), checkouts: new Checkouts(ground, applied, 2) };
  });
}
