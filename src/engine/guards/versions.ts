import { readFileSync } from "node:fs";
import { programLabel, versionOf } from "../../adapters/programs.ts";
import { ADAPTERS } from "../../adapters/registry.ts";
import { type Diagnostic, error } from "../../core/diagnostics.ts";
import { cached, weakCache } from "../../core/once.ts";
import { textOf } from "../../core/values.ts";
import { packageFile } from "../../host/package.ts";
import type { Context } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";
import type { Facts } from "./facts.ts";

export interface ToolVersion {
  /** The name that `requires` knows it by. */
  readonly tool: string;
  readonly program: string;
  readonly version: string;
}

const LENIENT = { includePrerelease: true, loose: true };

/** Holds stackctl, and the tools of these stacks, to `requires`. */
export async function wrongVersions({ context, stacks }: Facts["project"]): Promise<Diagnostic[]> {
  const { requires } = context.project;
  if (requires.size === 0) return [];
  const outlines = await Promise.all(stacks.map((stack) => stack.config.outline()));
  // A key may name one of a tool's other programs. Only asking a stack's program tells whether it is that one.
  const byProgram = [...requires.keys()].some(
    (key) => key !== "stackctl" && !ADAPTERS.some(({ name }) => name === key),
  );
  const constrained = stacks.filter((_, index) => byProgram || requires.has(outlines[index]?.tool ?? ""));
  const { version } = JSON.parse(readFileSync(packageFile("package.json"), "utf8")) as { version: string };
  const versions = [{ tool: "stackctl", program: "stackctl", version }, ...(await toolVersions(context, constrained))];
  return unmetRequirements(context, versions);
}

const versionsAsked = weakCache(() => new Map<string, Promise<ToolVersion[]>>());

/** Holds one stack's program to the versions that the stack itself allows. */
export async function wrongOwnVersion({ stack }: Facts["state"]): Promise<Diagnostic | undefined> {
  const { id, context, config, definition } = stack;
  const wanted = await definition.requires?.();
  if (wanted === undefined) return undefined;
  const binary = textOf((await config.toolSettings()).binary) ?? "";
  const [found] = await cached(versionsAsked(context.tools), binary, () => toolVersions(context, [stack]));
  const { default: satisfies } = await import("semver/functions/satisfies.js");
  if (found === undefined || satisfies(found.version, wanted.range, LENIENT)) return undefined;
  const message = `${found.program} is version ${found.version}, and ${id} requires ${wanted.range}`;
  return error("wrong-version", message, {
    at: wanted.at,
    hint: "install a version in that range, or change the constraint",
  });
}

/** Each program is asked once, however many stacks use it. */
export async function toolVersions(context: Context, stacks: readonly Stack[]): Promise<ToolVersion[]> {
  if (stacks.length === 0) return [];
  const runner = await context.tools.runner("versions");
  const versions = new Map<string, ToolVersion>();
  for (const { config } of stacks) {
    const [adapter, settings] = [await config.adapter(), await config.toolSettings()];
    const label = programLabel(adapter, settings);
    if (versions.has(label)) continue;
    const found = await versionOf(adapter, settings, runner, { cwd: context.root, env: context.env });
    versions.set(label, { tool: context.project.requires.has(found.program) ? found.program : adapter.name, ...found });
  }
  return [...new Map([...versions.values()].map((one) => [`${one.program} ${one.version}`, one])).values()];
}

export async function unmetRequirements(context: Context, versions: readonly ToolVersion[]): Promise<Diagnostic[]> {
  const { default: satisfies } = await import("semver/functions/satisfies.js");
  return versions.flatMap(({ tool, program, version }) => {
    const wanted = context.project.requires.get(tool);
    if (!wanted || satisfies(version, wanted.range, LENIENT)) return [];
    return error("wrong-version", `${program} is version ${version}, and this project requires ${wanted.range}`, {
      at: wanted.at,
      hint: `install a version in that range, or change requires.${tool}`,
    });
  });
}
