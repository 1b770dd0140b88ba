import { type Diagnostic, error } from "../../core/diagnostics.ts";
import { groupBy } from "../../core/group-by.ts";
import { cached } from "../../core/once.ts";
import type { Value, ValueMap } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import { cel, Formula, Gap, map, Outputs, residuals } from "../symbolic/term.ts";
import { AWS_ACCOUNT } from "../terragrunt/functions.ts";
import { present, type Unit } from "../translate/unit.ts";
import type { EnvironmentPlan, StackPlan } from "./layers.ts";
import type { Placed } from "./placement.ts";
import { type PrintContext, print } from "./print.ts";

export interface Linked {
  readonly environments: readonly EnvironmentPlan[];
  /** What each stack still lacks, by its id. */
  readonly problems: ReadonlyMap<string, readonly Diagnostic[]>;
}

export function idOf({ environment, name }: Placed): string {
  return `${environment}/${name}`;
}

/** Now that every stack has a name, writes their references to each other, and a marker for each gap. */
export function link(stacks: readonly Placed[]): Linked {
  const byDir = new Map(stacks.map((stack) => [stack.unit.dir, stack]));
  const members = groupBy(stacks, ({ environment }) => environment);

  const problems = new Map<string, Diagnostic[]>();
  const printFor = (stack: Placed, settings: ValueMap): ValueMap => {
    const found = cached(problems, idOf(stack), () => []);
    const printed = print(settings, {
      projectRoot: stack.unit.repository.host.root,
      top: stack.unit.repository.host.tree,
      generated: generatedFolder(stack.unit),
      reference: (outputs) => reference(stack, outputs, byDir),
      onGap: ({ reason, at }) => found.push(error("untranslated", reason, { at })),
    });
    return map(printed);
  };

  const environments = [...members].map(([name, group]): EnvironmentPlan => {
    const homes = group.filter(({ home }) => home).map((stack) => printFor(stack, homeOf(stack, group)));
    const plans = group.map((stack): StackPlan => {
      const { name, declared } = stack;
      return { name, declared, settings: printFor(stack, completed(stack, byDir)) };
    });
    return { name, settings: homes[0] ?? {}, candidates: agreedLocals(group), stacks: plans };
  });
  return { environments, problems };
}

function generatedFolder({ repository, dir, at }: Unit): PrintContext["generated"] {
  if (!repository.mounts.has(dir)) return undefined;
  const lost = new Gap("a path here leads into this downloaded unit: copy what it names into the repository", at);
  return { dir, source: repository.isDownloaded(dir) ? lost : repository.real(dir) };
}

function reference(from: Placed, { dir, at }: Outputs, byDir: ReadonlyMap<string, Placed>): Value {
  const target = byDir.get(dir);
  const path = from.unit.repository.relative(dir);
  if (!target) return new Gap(`${path} is not among the units that were migrated`, at);
  if (target.settings.enabled === false && from.settings.enabled !== false) {
    return new Gap(`${path} is excluded, and stackctl doesn't read the outputs of a disabled stack`, at);
  }
  const name = nameFrom(from, target);
  return new Formula(
    [/^[a-z]\w*(-[a-z]\w*)*$/i.test(name) && name !== "in" ? `outputs.${name}` : `outputs[${JSON.stringify(name)}]`],
    [],
  );
}

function nameFrom(from: Placed, target: Placed): string {
  return target.environment === from.environment ? target.name : idOf(target);
}

/** The stack's settings, with the order that no reference gives, and the gaps that no value holds. */
function completed(stack: Placed, byDir: ReadonlyMap<string, Placed>): ValueMap {
  const { source = "", env_vars = {}, ...settings } = stack.settings;
  const referenced = new Set(
    [...residuals(stack.settings)].flatMap((item) => (item instanceof Outputs ? [item.dir] : [])),
  );
  const gaps = [...stack.unit.gaps];
  const after = stack.after
    .filter(({ value }) => !referenced.has(value))
    .flatMap(({ value: dir, at }) => {
      const exact = byDir.get(dir);
      // A path may name a whole Terragrunt stack.
      const targets = exact
        ? [exact]
        : [...byDir.values()].filter((other) => other !== stack && contains(dir, other.unit.dir));
      if (targets.length === 0)
        gaps.push(new Gap(`${stack.unit.repository.relative(dir)} is not among the units that were migrated`, at));
      return targets.filter((target) => target.settings.enabled !== false).map((target) => nameFrom(stack, target));
    });
  // Every run of a stack evaluates its `env_vars`, and nothing else does.
  const markers = Object.fromEntries(gaps.map((gap, index) => [`TODO_${index + 1}`, gap]));
  return present({ source, depends_on: [...new Set(after)], ...settings, env_vars: { ...map(env_vars), ...markers } });
}

function homeOf({ home, unit }: Placed, group: readonly Placed[]): ValueMap {
  const { state = {}, aws = {}, ...others } = home ?? {};
  const asks = group.some((stack) => [...residuals([stack.settings, stack.home ?? null])].includes(AWS_ACCOUNT));
  const ofRole = accountOfRole(aws.role);
  if (asks && !ofRole)
    unit.note("get_aws_account_id() is now `aws.account`: set AWS_ACCOUNT_ID, or write the account there", undefined);
  const account = asks ? (ofRole ?? cel({ type: "string" })`getenv("AWS_ACCOUNT_ID")`) : undefined;
  return present({ aws: present({ account, ...aws }), ...others, state });
}

export function accountOfRole(role: Value | undefined): string | undefined {
  return typeof role === "string" ? /^arn:[\w-]+:iam::(\d{12}):/.exec(role)?.[1] : undefined;
}

/** The locals that have one value throughout an environment. Paths on this machine are no use as vars. */
function agreedLocals(group: readonly Placed[]): Map<string, string> {
  const values = new Map<string, Set<string>>();
  for (const [name, value] of group.flatMap(({ unit: { settings } }) =>
    settings instanceof Gap ? [] : [...settings.locals],
  ))
    cached(values, name, () => new Set()).add(value);
  return new Map(
    [...values].flatMap(([name, [value = "", other]]) =>
      other === undefined && /^[a-z]\w*$/i.test(name) && /^[^/\n][^\n]*$/.test(value) ? [[name, value] as const] : [],
    ),
  );
}
