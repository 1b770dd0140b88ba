import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { type Environment, TOOLS } from "../lab/environment.ts";
import { attempt } from "../src/host/expected.ts";
import { writeFiles } from "./estate.ts";

const POLL_MS = 10;
/** Finding all of a command's processes costs more. */
const POLL_ALL_MS = 200;
/** The unit of the times in /proc. */
const TICKS_A_SECOND = 100;

export interface Command {
  readonly cwd: string;
  readonly argv: readonly [string, ...string[]];
  /** Added to the lab's environment. */
  readonly env?: Environment;
  /** The exit code that shows that it did its work, if that is not 0. */
  readonly exitCode?: number;
}

export interface Sample {
  /** Seconds. */
  readonly wall: number;
  /** Seconds, with those of every process that it started. */
  readonly cpu: number;
  /** The peak of the command's own process, in MB. */
  readonly memory: number;
  /** The peak of the resident memory of all its processes together, in MB. */
  readonly total: number;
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

  /** Any other exit code is an error, so a run that did less than its work can't win. */
  async run({ cwd, argv: [program, ...args], env, exitCode = 0 }: Command): Promise<Sample> {
    writeFileSync(this.#tally, "");
    const log = openSync(this.#log, "w");
    const [started, cpuBefore] = [performance.now(), cpuOfEndedChildren()];
    const child = spawn(program, args, { cwd, env: { ...this.#env, ...env }, stdio: ["ignore", log, log] });
    let [memory, total] = [0, 0];
    const polls = [
      setInterval(() => {
        memory = Math.max(memory, megabytes(statusOf(child.pid), "VmHWM"));
      }, POLL_MS),
      setInterval(() => {
        total = Math.max(total, memoryOfTree(child.pid));
      }, POLL_ALL_MS),
    ];
    const [code] = await once(child, "exit").finally(() => {
      polls.forEach(clearInterval);
      closeSync(log);
    });
    const wall = (performance.now() - started) / 1000;
    if (code !== exitCode)
      throw new Error(`${program} ${args.join(" ")} exited ${code}:\n${this.output().slice(-3000)}`);
    const processes = readFileSync(this.#tally).length;
    return { wall, cpu: cpuOfEndedChildren() - cpuBefore, memory, total: Math.max(total, memory), processes };
  }
}

function cpuOfEndedChildren(): number {
  const stat = readFileSync("/proc/self/stat", "utf8");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(fields[13]) + Number(fields[14])) / TICKS_A_SECOND;
}

/** Empty for a process that has ended. */
function statusOf(pid: number | string | undefined): string {
  return attempt(() => readFileSync(`/proc/${pid}/status`, "utf8")) ?? "";
}

function numberIn(status: string, name: string): number {
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
}

function megabytes(status: string, name: string): number {
  return numberIn(status, name) / 1024;
}

function memoryOfTree(root: number | undefined): number {
  const all = readdirSync("/proc").flatMap((name) => (Number(name) > 0 ? statusOf(name) : []));
  const processes = all.map((status) => ({ status, pid: numberIn(status, "Pid"), parent: numberIn(status, "PPid") }));
  const tree = processes.filter(({ pid }) => pid === root);
  for (const { pid } of tree) tree.push(...processes.filter(({ parent }) => parent === pid));
  // Processes of one program share the pages of its file, so those count once.
  const files = new Map<string | undefined, number>();
  for (const { status } of tree) {
    const program = /^Name:.*/.exec(status)?.[0];
    files.set(program, Math.max(files.get(program) ?? 0, megabytes(status, "RssFile")));
  }
  const sizes = [...files.values(), ...tree.map(({ status }) => megabytes(status, "RssAnon"))];
  return sizes.reduce((sum, size) => sum + size, 0);
}
