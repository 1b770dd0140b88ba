import { codeOf, type Project, type Stack, settingsOf, type Terms } from "./project.ts";
import type { World } from "./world.ts";
import {
  type Attributes,
  type Context,
  PER_JOB,
  type Resource,
  secretsOf,
  stateAt,
  stateUri,
  UNKNOWN,
} from "./world.ts";

/** What an apply of a stack comes to. */
export interface Deployment {
  readonly resources: Readonly<Record<string, Attributes>>;
  readonly context: Context;
  readonly hooks: Readonly<Record<string, readonly string[]>>;
}

/** What the files ask for, worked out with no code of stackctl's. An output that its state lacks is unknown. */
export function expected(world: World, project: Project, stack: Stack, given: Partial<Terms> = {}): Deployment {
  const outputs = stack.upstream && stateAt(world, stateUri(world, stack.upstream.id))?.outputs;
  const { inputs, env_vars, generate, hooks } = settingsOf(stack, {
    ...secretsOf(world),
    label: stack.label,
    upstreamId: outputs?.id ?? UNKNOWN,
    upstreamPassword: outputs?.password ?? UNKNOWN,
    ...PER_JOB,
    image: project.images[stack.env],
    ...given,
  });
  const { label: _, ...server } = inputs;
  return plain({
    resources: { server: { ...server, set: server.set && [...server.set].sort() }, disk: { size: server.size } },
    context: { code: codeOf(stack), mode: env_vars?.MODE, generated: generate?.["generated.txt"] },
    hooks: { before_apply: hooks?.before_apply?.[0], after_apply: hooks?.after_apply?.[0] },
  }) as Deployment;
}

/** Whether a value is what a pattern allows. An unknown allows any value, and the members of `set` have no order. */
export function fits(pattern: unknown, value: unknown, name?: string): boolean {
  if (pattern === UNKNOWN) return true;
  if (typeof pattern !== "object" || typeof value !== "object") return pattern === value;
  const [left, right] = [pattern, value] as [any, any];
  if (name === "set") {
    const known = left.filter((member: string) => member !== UNKNOWN);
    return right.length <= left.length && known.every((member: string) => right.includes(member));
  }
  return Object.keys({ ...left, ...right }).every((key) => fits(left[key], right[key], key));
}

export function resourcesOf(world: World, { label }: Stack): Resource[] {
  return world.cloud.filter((one) => one.label === label);
}

export function attributesOf(resources: readonly Resource[]): Deployment["resources"] {
  return Object.fromEntries(resources.map(({ address, attributes }) => [address, attributes]));
}

/** Whether the state that a stack's files name holds exactly the resources that the stack has. */
export function isTracked(world: World, stack: Stack): boolean {
  const ids = (resources: readonly Resource[]) => String(resources.map(({ id }) => id).sort());
  return ids(stateAt(world, stateUri(world, stack.id))?.resources ?? []) === ids(resourcesOf(world, stack));
}

const plain = (value: object): unknown => JSON.parse(JSON.stringify(value));
