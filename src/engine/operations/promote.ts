import { readFile } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Environment } from "../../config/model.ts";
import { setRelease } from "../../config/release-edit.ts";
import type { PromotedValue, Promotion } from "../../core/answers.ts";
import { type Diagnostic, error, Failure, failure, gather, suggest, warning } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { cached } from "../../core/once.ts";
import { canonical } from "../../core/stored-value.ts";
import { field, SECRET_TEXT } from "../../core/values.ts";
import type { Context } from "../model/context.ts";
import { environmentNamed } from "../model/context.ts";
import { outputsForNow, type Stack } from "../model/stack.ts";
import { type AppliedRelease, appliedReleases } from "../records/applied-release.ts";

/** Copies the release that the upstream environment has applied into the target's files. */
export async function promote(
  context: Context,
  name: string,
  options: { readonly only?: readonly string[]; readonly dryRun: boolean },
): Promise<Promotion & { readonly warnings: readonly Diagnostic[] }> {
  context.project.checkSpelling();
  const target = environmentNamed(context.project, name);
  const promotion = await target.promotion();
  if (!promotion) {
    throw failure("no-promotion", `${name} is not promoted from anywhere`, {
      hint: `add \`promotion: {from: ENV}\` to ${target.file}`,
    });
  }
  const upstream = environmentNamed(context.project, promotion.from);
  const [users, written, current] = await gather([
    usersByKey(context, upstream),
    upstream.release(),
    target.release().then((release) => target.withoutCredentials(release)),
  ]);
  const unused = Object.keys(written).filter((key) => !users.has(key));
  const notRun = (key: string): string =>
    `no stack of ${upstream.name} uses release.${key}, so it has not been applied there`;

  const problems: Diagnostic[] = [];
  const values: PromotedValue[] = [];
  for (const key of new Set(options.only ?? users.keys())) {
    const using = users.get(key);
    const found = using ? settledValue(key, using) : [];
    if (unused.includes(key)) problems.push(error("not-promotable", notRun(key)));
    else if (!using)
      problems.push(
        error("unknown-release-key", `${upstream.name} has no release.${key}`, { hint: suggest(key, users.keys()) }),
      );
    if (Array.isArray(found)) {
      problems.push(...found);
      continue;
    }
    const old = field(current, key);
    const changed = old === undefined || canonical(old) !== canonical(found.new);
    if (changed && canonical(found.new).includes(SECRET_TEXT)) {
      problems.push(
        error("not-promotable", `release.${key} holds a credential, which must not be written to ${target.file}`, {
          hint: "keep only the version in release, and call getenv() where the value is used",
        }),
      );
    }
    values.push({ key, old, ...found, changed });
  }
  if (problems.length > 0) throw new Failure(problems);

  const changes = Object.fromEntries(values.filter(({ changed }) => changed).map((one) => [one.key, one.new]));
  if (Object.keys(changes).length > 0) {
    const path = join(context.root, target.file);
    const edited = setRelease(await readFile(path, "utf8"), changes, target.file);
    if (!options.dryRun) await writeFileAtomic(path, edited);
  }
  const warnings = options.only ? [] : unused.map((key) => warning("not-promoted", notRun(key)));
  return { from: upstream.name, target: name, values, file: target.file, warnings };
}

/** The stacks that use each release key: by their last apply, or by today's files. */
async function usersByKey(context: Context, environment: Environment): Promise<Map<string, AppliedRelease[]>> {
  const users = new Map<string, AppliedRelease[]>();
  for (const applied of await appliedReleases(context, environment)) {
    for (const key of new Set([...Object.keys(applied.values), ...(await keysInFiles(applied.stack))])) {
      cached(users, key, () => []).push(applied);
    }
  }
  return users;
}

async function keysInFiles(stack: Stack): Promise<string[]> {
  const view = stack.config.view(outputsForNow(stack.context));
  const { inputs } = await stack.config.declared();
  await gather([view.settings(), view.inputs(inputs && new Set(inputs.keys()))]);
  return Object.keys(view.used().release);
}

/** The value of a release key that all the stacks that use it have applied, or else why there is no such value. */
function settledValue(
  key: string,
  users: readonly AppliedRelease[],
): Pick<PromotedValue, "new" | "applied_at" | "commit" | "dirty"> | Diagnostic[] {
  const refusal = ({ stack }: AppliedRelease, because: string): Diagnostic =>
    error("not-promotable", `release.${key} can't be promoted: ${stack.id} ${because}`, {
      stack: stack.id,
      hint: `apply ${stack.id} in full first, or promote other values with --only KEY`,
    });
  const [latest] = users
    .flatMap(({ stack, receipt, values, doubt }) => {
      const value = field(values, key);
      return receipt && value !== undefined && doubt === undefined ? { id: stack.id, receipt, value } : [];
    })
    .sort((a, b) => b.receipt.started.localeCompare(a.receipt.started));

  const problems = users.flatMap((user) => {
    const value = field(user.values, key);
    if (user.doubt !== undefined) return refusal(user, `uses it, and is not applied in full: ${user.doubt}`);
    if (value === undefined || !latest) return refusal(user, "uses it, and has not been applied with it");
    if (canonical(value) === canonical(latest.value)) return [];
    return refusal(user, `runs ${stringifyJson(value)}, and ${latest.id} runs ${stringifyJson(latest.value)}`);
  });
  if (problems.length > 0 || !latest) return problems;
  const { started, ended, commit, dirty } = latest.receipt;
  return { new: latest.value, applied_at: ended ?? started, commit, dirty };
}
