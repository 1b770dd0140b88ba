import type { LogSpan } from "../core/results.ts";

/** A whole environment for a process. An undefined entry is not set. */
export type Env = Readonly<Record<string, string | undefined>>;

export function withoutVariables(env: Env, names: RegExp): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !names.test(name)));
}

export interface RunOptions {
  readonly cwd: string;
  readonly env: Env;
  /** Return standard output, unmasked, and keep it out of the log: for a tool's machine-readable answers. */
  readonly capture?: boolean;
  /** Standard input, which is otherwise empty. */
  readonly input?: string;
  /** Also show the lines as they come: for a command that changes things. */
  readonly live?: boolean;
  /** Sees all output first, unmasked. Only what it returns goes on. */
  readonly filter?: OutputFilter;
  /**
   * Set for output that must not be lost if the project's disk fills, to the number of bytes to expect. The output is
   * then buffered on another disk that has room, and a log that can't be written is no error.
   */
  readonly vitalBytes?: number;
}

export interface OutputFilter {
  push(text: string): string;
  /** What it still held back. */
  end(): string;
}

export interface Finished {
  /** 128 plus the signal's number, if one killed it. */
  readonly exitCode: number;
  /** Empty without `capture`. */
  readonly stdout: string;
  /** The last 64 KB of what went to the log, masked. */
  readonly tail: string;
  readonly output: LogSpan;
}

/** Runs one stack's processes, and keeps its log. */
export interface Runner {
  /**
   * Runs a program in a session of its own, with its output going to a file, so that it outlives a closed terminal
   * or stackctl itself. An interrupt reaches it as one SIGINT, and the call still returns how it ended; after that,
   * calls throw `Cancelled`. A missing program is a `Failure` that says how to get it. No secret may be an argument.
   */
  run(program: string, args: readonly string[], options: RunOptions): Promise<Finished>;
  /** Adds text of our own to the log, masked. With `live`, also shows it now. */
  write(text: string, options?: { readonly live?: boolean }): LogSpan;
  /** Says in a word or two what the stack is doing now. */
  activity(text: string): void;
  /** Aborted by an interrupt or the stack's timeout. Polling loops stop on it, by throwing `Cancelled`. */
  readonly signal: AbortSignal;
}
