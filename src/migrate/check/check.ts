import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { ADAPTERS } from "../../adapters/registry.ts";
import { CLOUDS } from "../../clouds/registry.ts";
import { loadProject } from "../../config/load.ts";
import type { Project, StackDefinition } from "../../config/model.ts";
import { type Diagnostic, error, Failure } from "../../core/diagnostics.ts";
import { once } from "../../core/once.ts";
import type { Fulfil } from "../../core/requests.ts";
import { Unknown } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import { BACKENDS } from "../../state/registry.ts";
import { Resolution } from "../../terragrunt/resolution.ts";
import { openUnit } from "../../terragrunt/unit.ts";
import { accountOfRole, idOf } from "../layout/link.ts";
import type { Placed } from "../layout/placement.ts";
import { fromSource } from "../layout/print.ts";
import { Gap } from "../symbolic/term.ts";
import type { MigratedRepository } from "../terragrunt/repository.ts";
import { writeProject } from "../write.ts";
import { COMPARISONS, type Difference, type Pair } from "./compare.ts";
import { type SampleEnvironment, SampleOutputs, sampleEnvironment, sampleReading } from "./samples.ts";

export interface CheckRequest {
  readonly repository: MigratedRepository;
  readonly files: ReadonlyMap<string, string>;
  readonly stacks: readonly Placed[];
  /** Those that have no marker. The others can't be evaluated. */
  readonly whole: readonly Placed[];
  readonly assumed: ReadonlyMap<string, string>;
}

/**
 * Loads the new files as a run would, and compares each stack with its unit as stackctl runs that directly. A difference
 * becomes a gap of the unit, and what could not be compared a note. It gives the stacks that are equal throughout.
 */
export async function checkProject(request: CheckRequest): Promise<{ equal: Set<Placed>; problems: Diagnostic[] }> {
  const { repository, files, assumed } = request;
  const out = repository.host.root;
  const scratch = await realpath(await mkdtemp(join(tmpdir(), "stackctl-check-")));
  // The copy lies as deep as the project will, so that a path which climbs out of it means the same.
  const root = join(scratch, relative("/", out));
  const environment = sampleEnvironment(
    request.stacks.map(({ settings, home = null }) => [settings, home]),
    assumed,
  );
  const fulfil: Fulfil = async (asked) => {
    if (asked.kind === "getenv") return environment.get(asked.name) ?? null;
    return asked.kind === "file" ? repository.text(resolve(out, asked.path)) : new Unknown([], asked.kind === "secret");
  };
  try {
    await writeProject(root, files);
    const members = { tools: ADAPTERS, clouds: CLOUDS, backends: BACKENDS };
    const project = await loadProject({ root, ...members, fulfil, onSecret: () => {} });
    const checker = new Checker(request, project, environment, fulfil, scratch);
    const equal = new Set<Placed>();
    for (const stack of request.whole) if (await checker.check(stack)) equal.add(stack);
    return { equal, problems: [] };
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    const hint = "put that right in the new files, and run `stackctl validate`";
    return {
      equal: new Set(),
      problems: [error("untranslated", `the new files don't load: ${causeOf(thrown)}`, { hint })],
    };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

function causeOf({ diagnostics: [problem] }: Failure): string {
  return `${problem?.at ? `${problem.at.file}:${problem.at.line}: ` : ""}${problem?.message.split("\n")[0]}`;
}

class Checker {
  readonly #dirs: ReadonlyMap<string, string>;

  constructor(
    private readonly request: CheckRequest,
    private readonly project: Project,
    private readonly environment: SampleEnvironment,
    private readonly fulfil: Fulfil,
    private readonly scratch: string,
  ) {
    this.#dirs = new Map(request.stacks.map((stack) => [idOf(stack), stack.unit.dir]));
  }

  async check(stack: Placed): Promise<boolean> {
    const { unit } = stack;
    if (stack.settings.enabled === false) return false;
    const [sampled, blind] = [once(() => this.#pair(stack, true)), once(() => this.#pair(stack, false))];
    let isEqual = true;
    for (const [part, compare] of Object.entries(COMPARISONS)) {
      let outcome = await outcomeOf(sampled().then(compare));
      if (outcome instanceof Failure) outcome = await outcomeOf(blind().then(compare));
      if (outcome instanceof Failure) {
        unit.note(
          `the new stack's ${part} could not be compared with this unit's: ${causeOf(outcome)}`,
          unit.at,
          "not-compared",
        );
      } else {
        for (const { what, at = unit.at } of outcome)
          unit.gaps.push(new Gap(`the new stack differs from this unit in ${what}`, at));
      }
      isEqual &&= !(outcome instanceof Failure) && outcome.length === 0;
    }
    return isEqual;
  }

  async #pair(stack: Placed, areKnown: boolean): Promise<Pair> {
    const { repository, stacks } = this.request;
    const [{ root, tree }, { dir }] = [repository.host, stack.unit];
    const written = this.project.stacks.get(idOf(stack)) as StackDefinition;
    const outputs = new SampleOutputs(areKnown);
    const config = await openUnit(
      repository,
      stack.unit.found,
      sampleReading(this.environment, outputs, accountOf(stack, this.environment)),
    );
    return {
      direct: new Resolution(config),
      written,
      declared: stack.declared,
      repository,
      sameText: (wanted, text) => {
        const real = text.replaceAll(this.scratch, "");
        const direct = root === tree ? real : real.replaceAll(`${root}/${relative(root, tree)}`, () => tree);
        return direct === (repository.mounts.has(dir) ? fromSource(wanted, dir, repository.real(dir)) : wanted);
      },
      fulfil: async (asked) =>
        asked.kind === "output" ? outputs.recall(this.#dirs.get(asked.stack) ?? "", asked.key) : this.fulfil(asked),
      stacksIn(folder) {
        const exact = stacks.filter(({ unit }) => unit.dir === folder);
        const meant = exact.length > 0 ? exact : stacks.filter(({ unit }) => contains(folder, unit.dir));
        return meant.filter(({ settings }) => settings.enabled !== false).map(idOf);
      },
    };
  }
}

function accountOf({ home }: Placed, environment: SampleEnvironment): string {
  return accountOfRole(home?.aws?.role) ?? (environment.get("AWS_ACCOUNT_ID") as string);
}

function outcomeOf(comparison: Promise<Difference[]>): Promise<Difference[] | Failure> {
  return comparison.catch((thrown: unknown) => {
    if (thrown instanceof Failure) return thrown;
    throw thrown;
  });
}
