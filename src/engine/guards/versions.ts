import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { ADAPTERS } from "../../adapters/registry.ts";
import { type Diagnostic, error } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { knownEntries } from "../../core/values.ts";
import { packageFile } from "../../host/package.ts";
import type { Finished, Runner } from "../../host/runner.ts";
import type { Context } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";
import type { Facts } from "./facts.ts";

export interface ToolVersion {
  /** The name that `requires` knows it by. */
  readonly tool: string;
  readonly program: string;
  readonly version: string;
}

/** Holds stackctl, and the tools of these stacks, to `requires`. */
export async function wrongVersions({ context, stacks }: Facts["project"]): Promise<Diagnostic[]> {
  const { requires } = context.project;
  if (requires.size === 0) return [];
  const outlines = await Promise.all(stacks.map((stack) => stack.config.outline()));
  // A key that is no tool's names a program, as `terraform` does, and only a driver knows which one a stack runs.
  const byProgram = [...requires.keys()].some(
    (key) => key !== "stackctl" && !ADAPTERS.some(({ name }) => name === key),
  );
  const constrained = stacks.filter((_, index) => byProgram || requires.has(outlines[index]?.tool ?? ""));
  const { version } = JSON.parse(readFileSync(packageFile("package.json"), "utf8")) as { version: string };
  const versions = [{ tool: "stackctl", program: "stackctl", version }, ...(await toolVersions(context, constrained))];
  return unmetRequirements(context, versions);
}

/** Each program is asked once, however many stacks use it. */
export async function toolVersions(context: Context, stacks: readonly Stack[]): Promise<ToolVersion[]> {
  if (stacks.length === 0) return [];
  const real = await context.tools.runner("versions");
  const answers = new Map<string, Promise<Finished>>();
  const runner: Runner = {
    signal: real.signal,
    write: (text) => real.write(text),
    activity: () => {},
    run: (program, args, options) =>
      cached(answers, [program, ...args].join(" "), () => real.run(program, args, options)),
  };
  const versions = new Map<string, ToolVersion>();
  for (const stack of stacks) {
    const found = await (await stack.config.driver()).version(knownEntries(await stack.config.toolSettings()), runner);
    const program = basename(found.program);
    const tool = context.project.requires.has(program) ? program : (await stack.config.outline()).tool;
    versions.set(found.program, { tool, ...found });
  }
  return [...versions.values()];
}

export async function unmetRequirements(context: Context, versions: readonly ToolVersion[]): Promise<Diagnostic[]> {
  const { default: satisfies } = await import("semver/functions/satisfies.js");
  return versions.flatMap(({ tool, program, version }) => {
    const wanted = context.project.requires.get(tool);
    if (!wanted || satisfies(version, wanted.range, { includePrerelease: true, loose: true })) return [];
    return error(
      "wrong-version",
      `${basename(program)} is version ${version}, and this project requires ${wanted.range}`,
      {
        at: wanted.at,
        hint: `install a version in that range, or change requires.${tool}`,
      },
    );
  });
}
