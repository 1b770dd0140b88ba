import { markSecret } from "../../src/core/values.ts";
import type { RunnerOptions } from "../../src/host/process-runner.ts";
import type { Runner, RunOptions } from "../../src/host/runner.ts";
import { assertAlive } from "./store.ts";
import { tool } from "./tool.ts";
import { current, inAnyJob, secretsOf } from "./world.ts";

// These stand in for all that would start a process, reach a network or be slow on purpose. See `bundle.ts`.

export * from "./shortcuts.ts";
export { default } from "./shortcuts.ts";
export { memoryStore as s3Store } from "./store.ts";

export const ADAPTERS = [tool];

export async function readSecret() {
  return markSecret(secretsOf(current.world).ssm);
}

export async function execa(program: string, args: readonly string[]) {
  if (program !== "git") throw new Error(`the model can't run ${program}`);
  const stdout = current.world.checkout.git(args.filter((word) => word !== "--no-optional-locks"));
  return { failed: stdout === undefined, stdout, stderr: "" };
}

/** Only hooks are run through this. Each prints its environment. */
export class ProcessRunner implements Runner {
  readonly signal: AbortSignal;

  constructor(private readonly options: RunnerOptions) {
    this.signal = options.interrupt;
  }

  activity() {}

  write(text: string) {
    current.world.process.output.push(this.options.masker.mask(text));
    return { file: this.options.logFile, start: 0, end: 0 };
  }

  async run(program: string, args: readonly string[], { env }: RunOptions) {
    assertAlive();
    const { facts, mishap, output } = current.world.process;
    const label = args[0]!;
    const command = [program, ...args].map((word) => inAnyJob(current.world, word));
    output.push(...args);
    facts.push({ kind: "hook", label, name: env.STACKCTL_HOOK!, command });
    const fails = mishap?.kind === "a hook fails" && mishap.id === env.STACKCTL_STACK;
    if (fails) facts.push({ kind: "struck", label });
    return { exitCode: fails ? 1 : 0, stdout: "", tail: "", output: this.write(`MODE=${env.MODE}`) };
  }
}
