// `npm run demo`: plays the example's story on a scratch copy, or with `--shell` hands the lab to the user.
import { constants } from "node:os";
import { parseArgs } from "node:util";
import { execa, parseCommandString } from "execa";
import colors from "picocolors";
import { type ExampleLab, STATE_CLOUDS, withExampleLab } from "./demo/lab.ts";
import { applyEverything, planAgain, planFromNothing, promoteRelease, type Stage } from "./demo/story.ts";

const TERMINAL_SETTINGS = /^(TERM|TERMINFO|COLORTERM|COLUMNS|NO_COLOR|FORCE_COLOR)$/;

let interrupt: NodeJS.Signals | undefined;
const terminated = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => {
    interrupt = signal;
    // The terminal itself sends Ctrl-C to the running command, and a second signal would make that kill its tools.
    if (signal === "SIGTERM") terminated.abort();
  });
}

function say(text: string): void {
  console.log(`\n${colors.bold(colors.cyan(`# ${text}`))}`);
}

/** Runs a program at the user's terminal, and gives its exit code. */
async function attach({ root, env }: ExampleLab, words: string[], killSignal?: NodeJS.Signals): Promise<number> {
  if (interrupt) throw new Error("Interrupted.");
  const terminal = Object.entries(process.env).filter(([name]) => TERMINAL_SETTINGS.test(name));
  const { exitCode = 1 } = await execa({
    cwd: root,
    env: { ...env, ...Object.fromEntries(terminal), GIT_PAGER: "cat", PS1: "lab$ " },
    extendEnv: false,
    stdio: "inherit",
    reject: false,
    cancelSignal: terminated.signal,
    killSignal: killSignal ?? "SIGTERM",
    forceKillAfterDelay: false,
  })`${words}`;
  return exitCode;
}

async function play(lab: ExampleLab): Promise<void> {
  const stage: Stage = {
    root: lab.root,
    say,
    async run(command, expected = 0) {
      console.log(colors.bold(`$ ${command}`));
      const exitCode = await attach(lab, parseCommandString(command));
      if (interrupt) throw new Error("Interrupted.");
      if (exitCode !== expected) throw new Error(`\`${command}\` exited with ${exitCode}, not ${expected}.`);
    },
  };
  for (const act of [planFromNothing, applyEverything, planAgain, promoteRelease]) await act(stage);
  say("That's all. To try it yourself: npm run demo -- --shell");
}

async function openShell(lab: ExampleLab): Promise<void> {
  say("This shell is in a fresh copy of the example. Try `stackctl run-all apply`; `exit` stops the lab.");
  // With no start-up files, which could bring back a real account or cluster. An interactive shell ignores SIGTERM.
  await attach(lab, ["bash", "--noprofile", "--norc"], "SIGHUP");
}

try {
  const { values } = parseArgs({ options: { shell: { type: "boolean" }, state: { type: "string", default: "aws" } } });
  const state = STATE_CLOUDS.find((name) => name === values.state);
  if (!state) throw new Error(`Usage: npm run demo [-- --shell] [--state ${STATE_CLOUDS.join("|")}]`);
  say("Starting the lab on loopback: moto for AWS, a Kubernetes control plane and an SSH server.");
  if (state !== "aws") say(`The state goes to the lab's stand-in for ${state}.`);
  await withExampleLab(values.shell ? openShell : play, state);
} catch (thrown) {
  console.error(interrupt ? "Interrupted. The lab is stopped." : (thrown as Error).message);
  process.exitCode = interrupt ? 128 + constants.signals[interrupt] : 1;
}
