import { isDeepStrictEqual } from "node:util";
import ms, { type StringValue } from "ms";
import { pause } from "../../core/abort.ts";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { formatPath, type ValueMap } from "../../core/values.ts";
import { listAt, textAt } from "../value-at.ts";
import type { PlannedObject } from "./blockers.ts";
import type { Objects } from "./cluster.ts";
import type { Context } from "./context.ts";
import { explain } from "./explain.ts";
import { addressOf, type Manifest, type Ref, typeOf, uidOf } from "./objects.ts";
import { type OutputSource, readOutput, resolveObject } from "./outputs.ts";
import { Unavailable } from "./program.ts";
import { type Declared, declaredStatus, isUndated, missingStatus, type Unready, unready } from "./readiness.ts";

const DEFAULT_TIMEOUT = "5m";
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 3000;
/** How long to wait for a controller or the server to do something that it may never do. */
const GRACE_MS = 30_000;
/** The wait after an update is shorter, because many updates don't change the status. */
const UPDATE_GRACE_MS = 10_000;

const DELETED: Unready = { state: "failed", why: "it was deleted before it was seen to be ready" };

export interface WaitTarget {
  readonly ref: Ref;
  /** The conditions that the settings ask for. With these, the object need not exist yet. */
  readonly conditions?: readonly string[];
}

/** The conditions that the settings ask to wait for. */
export function conditionsOf(context: Context, manifests: readonly Manifest[]): Promise<WaitTarget[]> {
  const { wait } = context.settings;
  const asked = (typeof wait === "object" ? (wait.for ?? []) : []).map(async (setting) => ({
    ref: await resolveObject(context, manifests, setting, ["wait", "for"]),
    conditions: [setting.condition],
  }));
  return Promise.all(asked);
}

/** `seen` holds objects that were just read. If they are all ready, no process is started. */
export async function untilReady(context: Context, watched: readonly WaitTarget[], seen: Objects): Promise<void> {
  const kinds = await context.cluster.kinds();
  const judge = ({ ref, conditions }: WaitTarget, object?: ValueMap): Unready | undefined => {
    if (object) return unready(object, kinds.find(ref)?.categories, conditions);
    if (conditions) return { state: "waiting", why: "it does not exist" };
    return DELETED;
  };
  const pending = watched.filter((item) => judge(item, seen.get(addressOf(item.ref))));
  await poll(context, "to be ready", pending, judge);
}

/**
 * Waits for controllers to report on custom resources, which look ready until then. A new one should get the status
 * that its CRD declares, and an updated one a changed status. Some controllers never write a status, so after a while
 * this gives up and returns a note.
 */
export async function untilReported(
  context: Context,
  steps: readonly PlannedObject[],
  applied: Objects,
  fresh: ReadonlySet<string>,
): Promise<string[]> {
  const [kinds, grace] = [await context.cluster.kinds(), graceMs(context)];
  const declarations = new Map<string, Promise<Declared | undefined>>();
  const awaited: { ref: Ref; declared?: Declared; before?: ValueMap }[] = [];
  for (const { ref, live } of steps) {
    const object = applied.get(addressOf(ref));
    if (object === undefined) continue;
    if (fresh.has(addressOf(ref))) {
      const type = `${textAt(object, "apiVersion")} ${ref.kind}`;
      const declared = await cached(declarations, type, () => declaredStatus(context.cluster, object));
      if (declared && missingStatus(object, declared)) awaited.push({ ref, declared });
    } else if (live && isUndated(live, object)) awaited.push({ ref, before: object });
  }

  const silent: string[] = [];
  const started = Date.now();
  await poll(context, "to be ready", awaited, ({ ref, declared, before }, object, isLast) => {
    if (object === undefined) return DELETED;
    const problem = unready(object, kinds.find(ref)?.categories);
    const isSame = isDeepStrictEqual(before?.status, object.status);
    const missing = declared ? missingStatus(object, declared) : isSame ? "status since the change" : undefined;
    if (problem || missing === undefined) return problem;
    const limit = declared ? grace : Math.min(grace, UPDATE_GRACE_MS);
    if (!isLast && Date.now() - started < limit) {
      return { state: "waiting", why: `no controller has written its ${missing}` };
    }
    silent.push(`${addressOf(ref)} may not be ready: in ${ms(limit)}, no controller wrote its ${missing}`);
    return undefined;
  });
  return silent;
}

export async function untilGone(context: Context, deleted: readonly { ref: Ref; live?: ValueMap }[]): Promise<void> {
  await poll(context, "to be deleted", deleted, ({ live }, object) => {
    if (object === undefined || uidOf(object) !== uidOf(live)) return undefined;
    const finalizers = [...listAt(object, "metadata", "finalizers"), ...listAt(object, "spec", "finalizers")];
    const names = finalizers.map((name) => textAt(name)).join(", ");
    return { state: "waiting", why: `finalizers hold it: ${names || "none"}` };
  });
}

/** Addresses and connection Secrets often come a little after their object is ready. */
export async function readOutputs(context: Context, outputSources: readonly OutputSource[]): Promise<ValueMap> {
  const outputs = new Map<string, ValueMap[string]>();
  await poll(context, "to give an output", outputSources, (source, object) => {
    const value = readOutput(source, object, context.host);
    if (value !== undefined) return void outputs.set(source.name, value);
    const why = `the output "${source.name}" reads ${formatPath(source.path)}, but ${object ? "that" : "the object"} is not there`;
    return { state: context.settings.wait === false ? "failed" : "waiting", why };
  });
  return Object.fromEntries(outputs);
}

/** A server lists a new kind a moment after its definition is established. */
export async function untilServed(context: Context, types: readonly Ref[]): Promise<void> {
  await repeat(context, async (isLast) => {
    const kinds = await context.cluster.kinds({ fresh: true });
    const missing = types.find((type) => !kinds.find(type));
    if (missing && isLast) throw timedOut(context, `the cluster to serve ${typeOf(missing)}`);
    return missing === undefined;
  });
}

async function poll<T extends { readonly ref: Ref }>(
  context: Context,
  goal: string,
  items: readonly T[],
  judge: (item: T, object: ValueMap | undefined, isLast: boolean) => Unready | undefined,
): Promise<void> {
  const { cluster, job } = context;
  const told = new Set<string>();
  let pending = items;
  await repeat(context, async (isLast) => {
    const objects = await cluster.get(pending.map(({ ref }) => ref));
    const problems = pending.flatMap((item) => {
      const object = objects.get(addressOf(item.ref));
      const problem = judge(item, object, isLast);
      return problem ? [{ item, object, ...problem, line: `${addressOf(item.ref)}: ${problem.why}` }] : [];
    });
    if (problems.length === 0) return true;
    const failed = problems.filter(({ state }) => state === "failed");
    if (failed.length > 0) throw failure("not-ready", `an object failed ${goal}\n${await explain(cluster, failed)}`);
    if (isLast) throw timedOut(context, `objects ${goal}\n${await explain(cluster, problems)}`);

    for (const { line } of problems.filter((problem) => !told.has(problem.line))) {
      told.add(line);
      job.work.runner.write(`waiting for ${line}`, { live: true });
    }
    pending = problems.map(({ item }) => item);
    return false;
  });
}

/** Repeats `attempt` until it returns true. When `isLast` is set, it must throw in place of returning false. */
export async function repeat(context: Context, attempt: (isLast: boolean) => Promise<boolean>): Promise<void> {
  const { signal } = context.job.work.runner;
  const deadline = Date.now() + ms(timeoutOf(context) as StringValue);
  for (let wait = FIRST_PAUSE_MS; ; wait = Math.min(wait * 2, LONGEST_PAUSE_MS)) {
    const isLast = Date.now() >= deadline;
    try {
      if (await attempt(isLast)) return;
    } catch (thrown) {
      // A control plane that restarts in the middle of a long wait is no reason to give up.
      if (isLast || !(thrown instanceof Unavailable)) throw thrown;
    }
    await pause(Math.min(wait, Math.max(0, deadline - Date.now())), signal);
  }
}

export function graceMs(context: Context): number {
  return Math.min(GRACE_MS, ms(timeoutOf(context) as StringValue));
}

export function timeoutOf({ settings: { wait } }: Context): string {
  return (typeof wait === "object" && wait.timeout) || DEFAULT_TIMEOUT;
}

function timedOut(context: Context, what: string): Failure {
  return failure("wait-timeout", `waited ${timeoutOf(context)} for ${what}`, {
    hint: `mend the cause, or raise ${context.tool}.wait.timeout, and run again`,
  });
}
