import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import isOlder from "semver/functions/lt.js";
import { PROGRAMS, programLabel, versionOf } from "../../adapters/programs.ts";
import { ADAPTERS } from "../../adapters/registry.ts";
import { type Check, check, type Finding, judged, skipped } from "../../core/checks.ts";
import { asWarning, diagnosticsOf, warning } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { Masker } from "../../core/masker.ts";
import { cached } from "../../core/once.ts";
import { reveal } from "../../core/values.ts";
import { ProcessRunner } from "../../host/process-runner.ts";
import { askVersion, CONFTEST, GIT, type ProgramSpec, type ProgramVersion, SOPS } from "../../host/programs.ts";
import type { Env, Runner } from "../../host/runner.ts";
import { type ToolVersion, toolVersions, unmetRequirements } from "../guards/versions.ts";
import type { Context } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";
import type { Signals } from "../model/tools.ts";

const SECTION = "tools";

/** The programs that these stacks run, each asked once. `own` is stackctl's version. */
export async function checkTools(context: Context, stacks: readonly Stack[], own: string): Promise<Check[]> {
  const { root, env } = context;
  const users = new Map<string, Stack>();
  const helpers = new Set<ProgramSpec>();
  for (const stack of stacks) {
    // A stack whose settings are wrong fails its environment's check, and may still tell what it runs.
    await noteNeeds(stack, users, helpers).catch(() => {});
  }
  const required = async (found: ToolVersion): Promise<Finding> => {
    const { detail, problems } = supported(found);
    return { detail, problems: [...(await unmetRequirements(context, [found])), ...problems] };
  };
  const runner = await context.tools.runner("doctor");
  return Promise.all([
    check(SECTION, "stackctl", () => required({ tool: "stackctl", program: "stackctl", version: own })),
    ...Array.from(users, ([name, stack]) =>
      check(SECTION, name, async () => {
        const [found] = await toolVersions(context, [stack]);
        return found ? required(found) : {};
      }),
    ),
    ...[...helpers]
      .filter(({ name }) => !users.has(name))
      .map((program) => check(SECTION, program.name, () => askHelper(program, runner, root, env))),
    checkGit(runner, root, env),
  ]);
}

async function noteNeeds(stack: Stack, users: Map<string, Stack>, helpers: Set<ProgramSpec>): Promise<void> {
  const adapter = await stack.config.adapter();
  cached(users, programLabel(adapter, await stack.config.toolSettings()), () => stack);
  for (const program of adapter.helpers ?? []) helpers.add(program);
  if ((await stack.config.withoutOutputs().setting("policy")) !== undefined) helpers.add(CONFTEST);
  const written = await stack.definition.symbolic((input) => stack.config.accepts(input));
  if (/\bsops\(/.test(stringifyJson(reveal(written)))) helpers.add(SOPS);
}

/** With no project to say which are needed: every tool that is installed. */
export async function checkMachine(cwd: string, env: Env, signals: Signals, own: string): Promise<Check[]> {
  const scratch = await mkdtemp(join(tmpdir(), "stackctl-doctor-"));
  const logFile = join(scratch, "log");
  const runner = new ProcessRunner({ logFile, masker: new Masker(), programs: PROGRAMS, ...signals });
  const tools = ADAPTERS.map(async (adapter, index) => {
    const { name } = adapter;
    const found = await check(SECTION, name, async () => supported(await versionOf(adapter, {}, runner, { cwd, env })));
    if (found.problems[0]?.code !== "missing-tool") return found;
    // The default tool is what a new project starts with.
    if (index === 0) return judged(SECTION, name, { problems: found.problems.map(asWarning) });
    return skipped(SECTION, name, `not installed; only stacks with "tool: ${name}" need it`);
  });
  const checks = [judged(SECTION, "stackctl", { detail: own }), ...tools, checkGit(runner, cwd, env)];
  return Promise.all(checks).finally(() => rm(scratch, { recursive: true, force: true }));
}

/** Only remote sources, `--affected` and the commit in a receipt need git. */
function checkGit(runner: Runner, cwd: string, env: Env): Promise<Check> {
  return check(SECTION, GIT.name, () =>
    askHelper(GIT, runner, cwd, env).catch((thrown: unknown) => ({ problems: diagnosticsOf(thrown).map(asWarning) })),
  );
}

/** A helper that was built from source may print no version. */
function askHelper(program: ProgramSpec, runner: Runner, cwd: string, env: Env): Promise<Finding> {
  return askVersion(program.name, [program], runner, { cwd, env }).then(supported, (thrown: unknown) =>
    diagnosticsOf(thrown)[0]?.code === "unknown-tool" ? { detail: "installed" } : Promise.reject(thrown),
  );
}

function supported({ program, version }: ProgramVersion): Required<Finding> {
  const lowest = PROGRAMS.find(({ name }) => name === program)?.lowest;
  if (lowest === undefined || !isOlder(version, lowest, { loose: true })) return { detail: version, problems: [] };
  const message = `${program} ${version} is older than ${lowest}, the lowest that stackctl supports`;
  return { detail: version, problems: [warning("old-tool", message, { hint: `upgrade ${program}` })] };
}
