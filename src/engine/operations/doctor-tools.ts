import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import isOlder from "semver/functions/lt.js";
import type { DriverHost } from "../../adapters/adapter.ts";
import { ADAPTERS } from "../../adapters/registry.ts";
import { type Check, check, type Finding, judged, skipped } from "../../core/checks.ts";
import { asWarning, diagnosticsOf, failure, warning } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { Masker } from "../../core/masker.ts";
import { cached } from "../../core/once.ts";
import { field, reveal, textOf } from "../../core/values.ts";
import { ProcessRunner } from "../../host/process-runner.ts";
import type { Env, Runner } from "../../host/runner.ts";
import { createSources } from "../../host/sources/index.ts";
import { toolVersions, unmetRequirements } from "../guards/versions.ts";
import type { Context } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";
import type { Signals } from "../model/tools.ts";

const SECTION = "tools";

/** The lowest supported version of each program. An older one is not refused, since much may still work. */
export const LOWEST_VERSIONS: Readonly<Record<string, string>> = {
  tofu: "1.10.0",
  terraform: "1.10.0",
  pulumi: "3.125.0",
  "ansible-playbook": "2.20.0",
  kubectl: "1.26.0",
  git: "2.31.0",
};

/** The programs that these stacks run, each asked once. `own` is stackctl's version. */
export async function checkTools(context: Context, stacks: readonly Stack[], own: string): Promise<Check[]> {
  const { root, env } = context;
  const users = new Map<string, Stack>();
  const helpers = new Set<string>();
  for (const stack of stacks) {
    // A stack whose settings are wrong fails its environment's check, and may still tell what it runs.
    await noteNeeds(stack, users, helpers).catch(() => {});
  }
  const required = async (found: { tool: string; program: string; version: string }): Promise<Finding> => {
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
    ...Array.from(helpers, (program) => check(SECTION, program, () => askHelper(program, runner, root, env))),
    checkGit(runner, root, env),
  ]);
}

async function noteNeeds(stack: Stack, users: Map<string, Stack>, helpers: Set<string>): Promise<void> {
  const binary = textOf(field(await stack.config.toolSettings(), "binary"));
  cached(users, binary ?? (await stack.config.outline()).tool, () => stack);
  if ((await stack.config.withoutOutputs().setting("policy")) !== undefined) helpers.add("conftest");
  const written = await stack.definition.symbolic((input) => stack.config.accepts(input));
  if (/\bsops\(/.test(stringifyJson(reveal(written)))) helpers.add("sops");
}

/** With no project to say which are needed: every tool that is installed. */
export async function checkMachine(cwd: string, env: Env, signals: Signals, own: string): Promise<Check[]> {
  const scratch = await mkdtemp(join(tmpdir(), "stackctl-doctor-"));
  const runner = new ProcessRunner({ logFile: join(scratch, "log"), masker: new Masker(), ...signals });
  const host: DriverHost = {
    projectRoot: cwd,
    cacheDir: scratch,
    env,
    sources: () => createSources({ cacheDir: host.cacheDir, env }),
    addSecret: (): void => {},
    addReplaced: (): void => {},
    conceal: <T>(value: T): T => value,
  };
  const tools = ADAPTERS.map(async (adapter, index) => {
    const { name } = adapter;
    const found = await check(SECTION, name, async () =>
      supported(await (await adapter.load(host)).version({}, runner)),
    );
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
  return check(SECTION, "git", () =>
    askHelper("git", runner, cwd, env).catch((thrown: unknown) => ({ problems: diagnosticsOf(thrown).map(asWarning) })),
  );
}

async function askHelper(program: string, runner: Runner, cwd: string, env: Env): Promise<Finding> {
  // sops would otherwise ask GitHub for its latest release.
  const options = { cwd, env: { ...env, SOPS_DISABLE_VERSION_CHECK: "true" }, capture: true };
  const { exitCode, stdout, tail } = await runner.run(program, ["--version"], options);
  if (exitCode !== 0)
    throw failure("tool-failed", `${program} --version failed\n${tail}`, { hint: "install it again" });
  const version = /\d+\.\d+\.\d+/.exec(stdout.split("\n")[0] ?? "")?.[0];
  return version === undefined ? { detail: "installed" } : supported({ program, version });
}

function supported({ program, version }: { program: string; version: string }): Required<Finding> {
  const lowest = field(LOWEST_VERSIONS, program);
  if (lowest === undefined || !isOlder(version, lowest, { loose: true })) return { detail: version, problems: [] };
  const message = `${program} ${version} is older than ${lowest}, the lowest that stackctl supports`;
  return { detail: version, problems: [warning("old-tool", message, { hint: `upgrade ${program}` })] };
}
