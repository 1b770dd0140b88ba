import type { Checkout } from "./checkout.ts";
import type { Project } from "./project.ts";
import type { Mishap } from "./sequences.ts";

/** Every secret starts with this. */
export const PLANTED = "planted-";
/** Stands for a value that only an apply will produce. */
export const UNKNOWN = "?";

export type Attributes = Readonly<Record<string, string | readonly string[] | undefined>>;

/** Something that exists in the cloud. */
export interface Resource {
  readonly id: string;
  readonly label: string;
  readonly address: string;
  readonly attributes: Attributes;
}

export interface State {
  readonly serial: number;
  readonly resources: readonly Resource[];
  readonly outputs?: { readonly id: string; readonly password: string };
}

export interface Change {
  readonly address: string;
  readonly action: "create" | "update" | "replace" | "delete";
  readonly after?: Attributes;
}

/** What the tool ran with, apart from its inputs. */
export interface Context {
  readonly code: string;
  readonly mode?: string;
  readonly generated?: string;
}

/** What was seen to happen during a command, in order. */
export type Fact = { readonly label: string } & (
  | { readonly kind: "planned"; readonly changes: readonly Change[]; readonly context: Context }
  | { readonly kind: "deferred" | "reviewed" | "struck" }
  | { readonly kind: "hook"; readonly name: string; readonly command: readonly string[] }
  | { readonly kind: "started"; readonly context: Context }
  | { readonly kind: "changed"; readonly change: Change }
  | { readonly kind: "finished"; readonly serial?: number }
);

/** One run of stackctl. */
export interface Process {
  readonly facts: Fact[];
  /** All that it showed, logged or stored, apart from the tool's state. */
  readonly output: string[];
  readonly interrupt: AbortController;
  /** What goes wrong, and in which stack. */
  readonly mishap?: { readonly kind: Mishap; readonly id: string };
  /** Changes the repository in the middle of the run. */
  readonly meanwhile?: () => void;
  /** A killed process can't be stopped here, so all that it tries from then on fails and has no effect. */
  killed?: boolean;
  writeFailed?: boolean;
  writes: number;
}

/** All that lies outside stackctl. */
export interface World {
  project: Project;
  readonly checkout: Checkout;
  cloud: Resource[];
  readonly buckets: Set<string>;
  /** The objects of all buckets, by URI. */
  readonly objects: Map<string, string>;
  /** How often the secrets were rotated. */
  rotations: number;
  /** The last number that was given to a resource or a state. */
  serial: number;
  process: Process;
}

/** The fakes are modules, so this is how they find the world of the sequence that is being played. */
export const current = {} as { world: World };

export function newProcess(trouble?: Pick<Process, "mishap" | "meanwhile">): Process {
  return { facts: [], output: [], interrupt: new AbortController(), writes: 0, ...trouble };
}

/** Whether it may have stopped anywhere, and left locks and open receipts. */
export const wasCutOff = ({ killed, writeFailed }: Process): boolean => Boolean(killed || writeFailed);

export function secretsOf({ rotations, checkout }: World): Record<"ssm" | "secret" | "getenv" | "token", string> {
  return {
    ssm: `${PLANTED}ssm-${rotations}`,
    secret: `${PLANTED}phrase-${rotations}`,
    getenv: `${PLANTED}password-${rotations}`,
    token: `${PLANTED}token-${checkout.clones}`,
  };
}

/** A token and the project's folder rightly differ between two jobs, so facts hold these words for them. */
export const PER_JOB = { token: "(token)", dir: "(dir)" };

export function inAnyJob(world: World, text: string): string {
  return text.replace(secretsOf(world).token, PER_JOB.token).replace(world.checkout.root, PER_JOB.dir);
}

export const stateKey = (project: string, id: string): string => `${project}/${id}/state.json`;

/** Where today's files put a stack's state. */
export const stateUri = ({ project }: World, id: string): string =>
  `s3://${project.bucket}/${stateKey(project.name, id)}`;

export function stateAt({ objects }: World, uri: string): State | undefined {
  const text = objects.get(uri);
  return text ? JSON.parse(text) : undefined;
}

export function saveState(world: World, uri: string, state: Omit<State, "serial">): void {
  world.objects.set(uri, JSON.stringify({ ...state, serial: ++world.serial }));
}

export function outputsOf(resources: readonly Resource[]): State["outputs"] {
  const id = resources.find(({ address }) => address === "server")?.id;
  return id === undefined ? undefined : { id, password: `${PLANTED}generated-${id}` };
}

/** Someone replaces a stack's server with the bare tool. */
export function replaceServer(world: World, id: string): void {
  const uri = stateUri(world, id);
  const state = stateAt(world, uri);
  if (!state?.outputs) return;
  const fresh = `i-${++world.serial}`;
  const renew = (one: Resource): Resource => (one.id === state.outputs?.id ? { ...one, id: fresh } : one);
  const resources = state.resources.map(renew);
  world.cloud = world.cloud.map(renew);
  saveState(world, uri, { resources, outputs: outputsOf(resources) });
}
