import { randomUUID } from "node:crypto";
import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync, readSync, unlinkSync } from "node:fs";
import { constants } from "node:os";
import { basename, dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { execa, type Result } from "execa";
import { onAbort } from "../core/abort.ts";
import { Cancelled, type Failure, failure } from "../core/diagnostics.ts";
import type { Masker } from "../core/masker.ts";
import type { LogSpan } from "../core/results.ts";
import { Tail } from "../core/tail.ts";
import { statOf } from "./files.ts";
import { foldersOffDisk } from "./other-disks.ts";
import type { ProgramSpec } from "./programs.ts";
import type { Finished, Runner, RunOptions } from "./runner.ts";

const TAIL_LENGTH = 64 * 1024;
/** Small, so that the strings made of one piece die young. V8 keeps a large one until its next full collection. */
const PIECE_BYTES = 16 * 1024;
const LONGEST_LIVE_LINE = 8 * 1024;
const POLL_MS = 100;

export interface RunnerOptions {
  readonly logFile: string;
  readonly masker: Masker;
  /** For telling users how to install one that is missing. */
  readonly programs?: readonly ProgramSpec[];
  /** Passes one SIGINT to what is running, and starts nothing more. */
  readonly interrupt: AbortSignal;
  /** Kills what is running, with all its children. */
  readonly kill: AbortSignal;
  readonly onLine?: (line: string) => void;
  readonly onActivity?: (activity: string) => void;
  readonly onSpawn?: (pid: number) => void;
}

export class ProcessRunner implements Runner {
  readonly signal: AbortSignal;
  readonly #options: RunnerOptions;

  constructor(options: RunnerOptions) {
    this.#options = options;
    this.signal = options.interrupt;
    mkdirSync(dirname(options.logFile), { recursive: true, mode: 0o700 });
  }

  activity(text: string): void {
    this.#options.onActivity?.(text);
  }

  write(text: string, options: { readonly live?: boolean } = {}): LogSpan {
    const masked = this.#options.masker.mask(text.endsWith("\n") ? text : `${text}\n`);
    if (options.live) for (const line of masked.slice(0, -1).split("\n")) this.#options.onLine?.(line);
    return this.#append(masked);
  }

  async run(program: string, args: readonly string[], options: RunOptions): Promise<Finished> {
    if (this.signal.aborted) throw new Cancelled();
    const { end: start } = this.write(`$ ${[program, ...args].join(" ")}`);
    const file = this.#options.logFile;
    const { vitalBytes } = options;
    const [elsewhere] = vitalBytes === undefined ? [] : foldersOffDisk(file, vitalBytes);
    const output = namelessFile(elsewhere ?? dirname(file));
    const answer = options.capture ? namelessFile(dirname(file)) : undefined;
    const follower = this.#follow(output, options);
    const timer = setInterval(follower.catchUp, POLL_MS);
    try {
      const exitCode = await this.#spawn(program, args, options, answer ?? output, output);
      clearInterval(timer);
      const tail = await follower.finish();
      const stdout = answer === undefined ? "" : readWhole(answer);
      return { exitCode, stdout, tail, output: { file, start, end: statOf(file)?.size ?? start } };
    } finally {
      clearInterval(timer);
      await follower.catchUp();
      for (const descriptor of [output, answer]) if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  async #spawn(
    program: string,
    args: readonly string[],
    { cwd, env, input }: RunOptions,
    stdout: number,
    stderr: number,
  ): Promise<number> {
    const child = execa(program, args, {
      cwd,
      env,
      extendEnv: false,
      detached: true,
      reject: false,
      // execa's types admit only the descriptors 1 to 9; it passes any on to Node.
      stdout: stdout as 1,
      stderr: stderr as 2,
      ...(input === undefined ? { stdin: "ignore" } : { input }),
    });
    const { pid } = child;
    if (pid === undefined) return exitCodeOf(program, await child, this.#options.programs);
    const listening = [
      // The tool alone gets the interrupt: providers that got one too would die with work unrecorded.
      onAbort(this.signal, () => send(pid, "SIGINT")),
      onAbort(this.#options.kill, () => send(-pid, "SIGKILL")),
    ];
    try {
      this.#options.onSpawn?.(pid);
    } finally {
      // Whatever goes wrong here, the stack's lock must not be released under a running tool.
      await child;
      for (const stop of listening) stop();
    }
    return exitCodeOf(program, await child, this.#options.programs);
  }

  /** Copies a growing file through the masker into the log. */
  #follow(descriptor: number, options: RunOptions): { catchUp(): Promise<void>; finish(): Promise<string> } {
    const { live, filter, vitalBytes } = options;
    const buffer = Buffer.allocUnsafe(PIECE_BYTES);
    const decoder = new TextDecoder();
    const masking = this.#options.masker.stream();
    const tail = new Tail(TAIL_LENGTH);
    let position = 0;
    let line = "";
    let broken: unknown;
    let copying = Promise.resolve();

    const pass = (text: string): void => {
      if (text === "") return;
      try {
        this.#append(text);
      } catch (thrown) {
        if (vitalBytes === undefined) throw thrown;
      }
      tail.push(text);
      if (!live) return;
      const lines = (line + text).split(/\r?\n/);
      line = (lines.pop() ?? "").slice(0, LONGEST_LIVE_LINE);
      for (const whole of lines) this.#options.onLine?.(whole.slice(0, LONGEST_LIVE_LINE));
    };
    const copy = async (): Promise<void> => {
      const size = fstatSync(descriptor).size;
      while (position < size) {
        const length = readSync(descriptor, buffer, 0, buffer.length, position);
        position += length;
        const text = decoder.decode(buffer.subarray(0, length), { stream: true });
        pass(masking.push(filter?.push(text) ?? text));
        if (position < size) await setImmediate();
      }
    };
    // A full disk must not end us while the tool runs, so the error waits until it has ended.
    const catchUp = (): Promise<void> => {
      copying = copying.then(copy).catch((thrown: unknown) => {
        broken ??= thrown;
      });
      return copying;
    };
    const finish = async (): Promise<string> => {
      await catchUp();
      if (broken) throw broken;
      pass(masking.push(filter?.end() ?? "") + masking.end());
      const kept = tail.text();
      if (kept === "" || kept.endsWith("\n")) return kept;
      pass("\n");
      return tail.text();
    };
    return { catchUp, finish };
  }

  #append(text: string): LogSpan {
    const file = this.#options.logFile;
    const descriptor = openSync(file, "a", 0o600);
    try {
      appendFileSync(descriptor, text);
      const end = fstatSync(descriptor).size;
      return { file, start: end - Buffer.byteLength(text), end };
    } finally {
      closeSync(descriptor);
    }
  }
}

/** Unmasked output goes to a file with no name, so that it is gone when the tool ends, even if we end first. */
function namelessFile(folder: string): number {
  const path = join(folder, randomUUID());
  const descriptor = openSync(path, "ax+", 0o600);
  unlinkSync(path);
  return descriptor;
}

function readWhole(descriptor: number): string {
  const bytes = Buffer.allocUnsafe(fstatSync(descriptor).size);
  return bytes.toString("utf8", 0, readSync(descriptor, bytes, 0, bytes.length, 0));
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It ended a moment ago.
  }
}

/** As a shell gives it: 128 plus the number of a signal that killed the process. */
export function exitCodeOf(
  program: string,
  { signal, exitCode, code, originalMessage }: Pick<Result, "signal" | "exitCode" | "code" | "originalMessage">,
  known: readonly ProgramSpec[] = [],
): number {
  if (signal !== undefined) return 128 + constants.signals[signal];
  if (exitCode === undefined) throw cannotStart(program, known, code, originalMessage);
  return exitCode;
}

export function cannotStart(program: string, known: readonly ProgramSpec[], code?: string, cause = code): Failure {
  if (code !== "ENOENT") return failure("cannot-run", `cannot run ${program}: ${cause}`);
  const page = known.find(({ name }) => name === basename(program))?.installPage;
  return failure("missing-tool", `${program} was not found${program.includes("/") ? "" : " on PATH"}`, {
    hint: page ? `install it: ${page}` : "install it, or correct its name",
  });
}
