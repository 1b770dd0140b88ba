import { resolve } from "node:path";
import * as z from "zod";
import type { Plan } from "../../adapters/contract/index.ts";
import { error, Failure, failure, warning } from "../../core/diagnostics.ts";
import { fromPlain, stringifyJson } from "../../core/json.ts";
import { isList, isMap, redact, reveal, Unknown, type Value, type ValueMap, waitsFor } from "../../core/values.ts";
import { CONFTEST } from "../../host/programs.ts";
import type { Mode, Resolved } from "../model/resolve.ts";
import { workplaceOf } from "./job.ts";
import type { JobCopy } from "./job-copy.ts";
import type { Task } from "./task.ts";

const messages = z.array(z.object({ msg: z.string() })).default([]);
const verdicts = z.array(z.object({ successes: z.number().default(0), failures: messages, warnings: messages }));

/** Has conftest judge a plan. A `deny` or `violation` rule fails it, and a `warn` rule warns. */
export async function checkPolicy(
  task: Task,
  resolved: Resolved,
  { mode, plan, copy }: { mode: Mode; plan: Plan; copy: JobCopy },
): Promise<void> {
  const { policy, envVars } = resolved.settings;
  if (policy === undefined) return;
  const { id, name, environment, context, definition } = task.stack;
  const { tool, source, labels } = await task.stack.config.outline();
  const at = definition.positionOf(["policy"]);
  const shared = fromPlain({
    stack: { id, name, environment: environment.name, tool, source, labels, inputs: resolved.inputs },
    mode,
    changes: plan.changes,
  });
  // A rule may quote what it finds in the tool's own plan, where secrets stand in clear.
  context.masker.add(shared);
  const native = reveal(await plan.native());

  const { runner, env, privateDir } = await workplaceOf(task, envVars);
  runner.activity("checking policy");
  const original = resolve(context.root, policy);
  const folder = copy.pathOf(original) ?? original;
  const formats = ["--parser", "json", "--output", "json"];
  const args = ["test", "--policy", folder, "--all-namespaces", "--no-fail", ...formats, "-"];
  const judge = async (input: Value): Promise<z.infer<typeof verdicts>> => {
    const options = { cwd: privateDir, env, capture: true, input: stringifyJson(redact(input)) };
    const { exitCode, stdout, tail } = await runner.run(CONFTEST.name, args, options);
    if (exitCode !== 0) throw failure("bad-policy", `the policy in ${policy} could not run\n${tail.trim()}`, { at });
    return verdicts.parse(JSON.parse(stdout));
  };
  const denialsIn = (found: z.infer<typeof verdicts>): string[] =>
    found.flatMap((one) => one.failures).map(({ msg }) => msg);

  const input = { ...(shared as ValueMap), plan: native };
  const results = await judge(input);
  if (results.every((one) => one.successes + one.failures.length + one.warnings.length === 0)) {
    throw failure("bad-policy", `${policy} has no rule named deny, violation or warn, so it checks nothing`, { at });
  }
  task.warn(...results.flatMap((one) => one.warnings).map(({ msg }) => warning("policy-warning", msg)));
  const denials = denialsIn(results);
  // A rule may object only to the text that stands for another stack's output. It is then silent without that field.
  const isDoubtful = denials.length > 0 && waitsFor(input).length > 0;
  const certain = isDoubtful ? denialsIn(await judge(withoutAwaited(input))) : denials;
  const hint = "this rests on a value that is not known yet, so the policy decides before the apply";
  task.warn(...denials.filter((msg) => !certain.includes(msg)).map((msg) => warning("policy-warning", msg, { hint })));
  const standing = denials.filter((msg) => certain.includes(msg));
  if (standing.length > 0) throw new Failure(standing.map((msg) => error("policy-denied", msg, { at })));
}

/** The same value without the leaves that wait for another stack's output. */
function withoutAwaited(value: Value): Value {
  const stays = (item: Value): boolean => !(item instanceof Unknown && item.waitsFor.length > 0);
  if (isList(value)) return value.filter(stays).map(withoutAwaited);
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, it]) => (stays(it) ? [[key, withoutAwaited(it)]] : [])),
  );
}
