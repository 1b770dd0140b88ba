import { Cancelled } from "../../core/diagnostics.ts";
import type { Runner, RunOptions } from "../../host/runner.ts";

export interface Answer {
  readonly ok: boolean;
  readonly stdout: string;
  /** kubectl's errors and warnings, masked. */
  readonly message: string;
}

/** Lines such as `E0102 15:04:05.000000 123 memcache.go:265] …`, which repeat the error below them. */
const LIBRARY_LOG = /^[EWI]\d{4} \d\d:.*\n/gm;

/** Standard output is always captured, since objects hold secrets. */
export async function runKubectl(runner: Runner, args: readonly string[], options: RunOptions): Promise<Answer> {
  // A kuberc file can give any command other defaults, such as --prune or --interactive.
  // Collecting garbage less often saves up to a third of the time of so short a process.
  const env = { GOGC: "800", ...options.env, KUBERC: "off" };
  const { exitCode, stdout, tail } = await runner.run("kubectl", args, { ...options, env, capture: true });
  if (exitCode !== 0 && runner.signal.aborted) throw new Cancelled();
  return { ok: exitCode === 0, stdout, message: tail.replace(LIBRARY_LOG, "").trim() };
}
