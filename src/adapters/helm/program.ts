import { Cancelled, type Details, type Failure, failure } from "../../core/diagnostics.ts";
import { type Env, type RunOptions, withoutVariables } from "../../host/runner.ts";
import type { Workplace } from "../contract/index.ts";
import type { Answer } from "../kubernetes/program.ts";

/** The first would print objects, secrets and all. The others would lead Helm to another cluster than the plan saw. */
const UNWANTED = /^HELM_(DEBUG|KUBE(CONTEXT|APISERVER|TOKEN|CAFILE|TLS_SERVER_NAME))$/;

export function helmEnv(env: Env): Env {
  return { GOGC: "400", ...withoutVariables(env, UNWANTED) };
}

/** Standard output is always captured, since manifests and a chart's notes hold secrets. */
export async function runHelm(
  { runner, workDir }: Workplace,
  args: readonly string[],
  options: Omit<RunOptions, "cwd" | "capture">,
): Promise<Answer> {
  const env = helmEnv(options.env);
  const { exitCode, stdout, tail } = await runner.run("helm", args, { ...options, cwd: workDir, env, capture: true });
  if (exitCode !== 0 && runner.signal.aborted) throw new Cancelled();
  return { ok: exitCode === 0, stdout, message: errorIn(tail) };
}

/** Helm's error, without the warnings before it. */
export function errorIn(output: string): string {
  const start = Math.max(0, output.search(/^Error: /m));
  return output
    .slice(start)
    .replace(/^Error: ((UPGRADE|INSTALLATION) FAILED: )?|\s*Use --debug flag to render out invalid YAML/g, "")
    .trim();
}

export function helmFailed(what: string, message: string, details?: Details): Failure {
  return failure("tool-failed", `helm could not ${what}\n${message}`, details);
}
