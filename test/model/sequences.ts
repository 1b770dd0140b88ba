import fc from "fast-check";
import { type EnvName, FEATURES, type Feature, type Features, type Project, ROLES, type Role } from "./project.ts";

/** The tool's own come after the first change of its apply. */
const MISHAPS = [
  "the tool fails",
  "the tool is throttled",
  "the tool is throttled while its dependency is replaced",
  "the tool is killed",
  "the tool is killed along with stackctl",
  "a hook fails",
  "Ctrl-C",
] as const;
export type Mishap = (typeof MISHAPS)[number] | `${"stackctl is killed" | "the bucket fails"} at write ${number}`;

/** The stacks that a step is about: all, unless these narrow it. What the project lacks stands for the last that it has. */
export interface Scope {
  readonly env?: EnvName;
  readonly stack?: Role;
}

export interface Edit {
  readonly stack: Role;
  readonly feature: Feature;
  /** The feature is turned off without this. */
  readonly to?: string;
}

export interface Trouble {
  readonly mishap?: Mishap;
  /** By default, the first stack. */
  readonly victim?: Role;
  /** A commit that is checked out while the person reads the plans, or else while the first stack is applied. */
  readonly meanwhile?: Edit;
}

export type Step =
  | ({ readonly do: "edit" } & Edit)
  | { readonly do: "add a stack" | "promote" | "rotate secrets" | "amend" | "unlock" | "recover" }
  | { readonly do: "release"; readonly env: EnvName }
  | { readonly do: "rename"; readonly stack: Role }
  | { readonly do: "rename and move"; readonly stack: Role; readonly mishap?: Mishap }
  | { readonly do: "clone"; readonly shallow?: boolean }
  | { readonly do: "misspell and apply"; readonly what: "name" | "bucket"; readonly inClone?: boolean }
  | ({ readonly do: "lose state" | "empty state" | "replace by hand" } & Scope)
  | ({ readonly do: "plan"; readonly destroy?: boolean } & Scope)
  | ({ readonly do: "apply"; readonly resume?: boolean } & Scope & Trouble)
  | ({ readonly do: "apply plans"; readonly allowDestroy?: boolean } & Trouble)
  | ({ readonly do: "apply and say yes" } & Scope & Trouble)
  | ({ readonly do: "destroy"; readonly allowDestroy?: boolean } & Scope & Trouble);

export interface Sequence {
  /** The features of net, db and app, as far as the project has them. */
  readonly stacks: readonly Features[];
  readonly prod?: Project["prod"];
  readonly steps: readonly Step[];
}

const weighted = <T>(...choices: [number, fc.Arbitrary<T>][]): fc.Arbitrary<T> =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));

/** Present in that percentage of cases. It shrinks to nothing. */
const maybe = <T>(percent: number, arbitrary: fc.Arbitrary<T>): fc.Arbitrary<T | undefined> =>
  fc.oneof(
    { withCrossShrink: true },
    { arbitrary: fc.constant(undefined), weight: 100 - percent },
    { arbitrary, weight: percent },
  );

const role = fc.constantFrom(...ROLES);
const env = fc.constantFrom<EnvName>("dev", "prod");
const flag = maybe(30, fc.constant(true));
const atWrite = fc
  .tuple(fc.constantFrom("stackctl is killed", "the bucket fails"), fc.integer({ min: 1, max: 12 }))
  .map(([what, write]): Mishap => `${what} at write ${write}`);
const mishap = weighted<Mishap>([2, fc.constantFrom(...MISHAPS)], [1, atWrite]);

const step = (name: Step["do"], fields: Record<string, fc.Arbitrary<unknown>> = {}) =>
  fc.record({ do: fc.constant(name), ...fields }) as fc.Arbitrary<Step>;

/** Sequences whose stacks mostly have one feature, and whose edits mostly change it. Faults need several steps to meet. */
function sequencesAbout(focus: Feature): fc.Arbitrary<Sequence> {
  // The gate judges these two, and has something to refuse only where prod is applied without dev.
  const promoted = focus === "code" || focus === "image";
  const scope = { env: promoted ? maybe(60, fc.constant("prod")) : maybe(30, env), stack: maybe(20, role) };
  const names = Object.keys(FEATURES) as Feature[];
  const form = (feature: Feature) => fc.constantFrom<string>(...FEATURES[feature]);
  const features = fc.record(
    Object.fromEntries(
      names.map((name) => [name, maybe(name === focus ? 75 : name === "retry" ? 40 : 15, form(name))]),
    ),
  );
  const editOf = (feature: Feature) =>
    fc.record({ stack: role, feature: fc.constant(feature), to: maybe(80, form(feature)) });
  const edit = weighted([2, editOf(focus)], [1, fc.oneof(...names.map(editOf))]);
  const trouble = { mishap: maybe(30, mishap), victim: maybe(70, role), meanwhile: maybe(10, edit) };
  const editing = edit.map((one): Step => ({ do: "edit", ...one }));

  const event = weighted(
    [8, editing],
    [3, step("clone", { shallow: flag })],
    [4, step("rename", { stack: role })],
    [3, step("amend")],
    [2, step("unlock")],
    [2, step("release", { env })],
    [1, step("promote")],
    [1, step("rotate secrets")],
    [1, step("add a stack")],
    [2, step("rename and move", { stack: role, mishap: maybe(70, atWrite) })],
    [1, step("replace by hand", scope)],
    [1, step("lose state", scope)],
    [1, step("empty state", scope)],
  );
  const command = weighted(
    [6, step("apply", { ...scope, ...trouble, resume: flag })],
    [2, step("apply and say yes", { ...scope, ...trouble })],
    [2, step("destroy", { ...scope, ...trouble, allowDestroy: flag })],
    [1, step("apply plans", trouble)],
    [1, step("misspell and apply", { what: fc.constantFrom("name", "bucket"), inClone: flag })],
  );
  const events = fc.array(event, { maxLength: 2 });
  const round = weighted<(Step | Step[] | undefined)[]>(
    [2, fc.tuple(events, maybe(30, step("recover")), command)],
    [
      1,
      fc.tuple(
        step("plan", { ...scope, destroy: maybe(15, fc.constant(true)) }),
        maybe(70, editing),
        maybe(50, event),
        step("apply plans", { ...trouble, allowDestroy: flag }),
      ),
    ],
  );
  return fc
    .record({
      stacks: fc.tuple(features, maybe(65, features), maybe(15, features)),
      prod: promoted ? maybe(80, fc.constant("gated")) : maybe(20, fc.constantFrom("gated", "open")),
      first: maybe(50, step("apply", trouble)),
      rounds: fc.array(round, { minLength: 1, maxLength: 3 }),
    })
    .map(({ stacks, prod, first, rounds }) => {
      const steps = [first, ...rounds.flat(2)].filter(Boolean);
      return JSON.parse(JSON.stringify({ stacks: stacks.filter(Boolean), prod, steps }));
    });
}

export const sequences: fc.Arbitrary<Sequence> = fc.oneof(...(Object.keys(FEATURES) as Feature[]).map(sequencesAbout));
