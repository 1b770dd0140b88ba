import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { type Environment, TOOLS } from "../lab/environment.ts";
import { writeFiles } from "./estate.ts";

const POLL_MS = 10;
/** The unit of the times in /proc. */
const TICKS_A_SECOND = 100;

export interface Command {
  readonly cwd: string;
  readonly argv: readonly [string, ...string[]];
}

export interface Sample {
  /** Seconds. */
  readonly wall: number;
  /** Seconds, with those of every process that it started. */
  readonly cpu: number;
  /** The peak of the command's own process, in MB. */
  readonly memory: number;
  /** How often `tofu` was started. */
  readonly processes: number;
}

/** Runs commands, one at a time, and says what each cost. It reads /proc, so it needs Linux. */
export class Meter {
  readonly #env: Environment;
  readonly #tally: string;
  readonly #log: string;

  constructor(dir: string, env: Environment) {
    this.#tally = path.join(dir, "tally");
    this.#log = path.join(dir, "output.log");
    this.#env = { ...env, PATH: `${dir}${path.delimiter}${env.PATH}`, BENCH_TALLY: this.#tally, BENCH_TOOLS: TOOLS };
    writeFiles(dir, { tofu: '#!/bin/sh\necho >> "$BENCH_TALLY"\nexec "$BENCH_TOOLS/bin/tofu" "$@"\n' });
  }

  /** What the last command printed. */
  output(): string {
    return readFileSync(this.#log, "utf8");
  }

  /** Any exit code but 0 is an error, so a run that did less than its work can't win. */
  async run({ cwd, argv: [program, ...args] }: Command): Promise<Sample> {
    writeFileSync(this.#tally, "");
    const log = openSync(this.#log, "w");
    const [started, cpuBefore] = [performance.now(), cpuOfEndedChildren()];
    const child = spawn(program, args, { cwd, env: this.#env, stdio: ["ignore", log, log] });
    let memory = 0;
    const poll = setInterval(() => {
      memory = peakMemory(child.pid) ?? memory;
    }, POLL_MS);
    const [code] = await once(child, "exit").finally(() => {
      clearInterval(poll);
      closeSync(log);
    });
    const wall = (performance.now() - started) / 1000;
    if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited ${code}:\n${this.output().slice(-3000)}`);
    return { wall, cpu: cpuOfEndedChildren() - cpuBefore, memory, processes: readFileSync(this.#tally).length };
  }
}

function cpuOfEndedChildren(): number {
  const stat = readFileSync("/proc/self/stat", "utf8");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(fields[13]) + Number(fields[14])) / TICKS_A_SECOND;
}

/** Undefined for a process that is ending. */
function peakMemory(pid: number | undefined): number | undefined {
  try {
    const kilobytes = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
    return kilobytes === undefined ? undefined : Number(kilobytes) / 1024;
  } catch {
    return undefined;
  }
}
