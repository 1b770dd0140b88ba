import { setMaxListeners } from "node:events";
import ms from "ms";
import { onAbort } from "../core/abort.ts";
import type { BackendPart } from "../core/backend.ts";
import { Cancelled, type Diagnostic, diagnosticsOf, distinct, error } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import type { Orphan, Phase, RunResult, StackResult } from "../core/results.ts";
import { type Graph, reversed } from "../graph/graph.ts";
import { walk } from "../graph/walk.ts";
import { defaultParallelism } from "../host/machine.ts";
import type { Selection } from "./select.ts";
import type { Stack } from "./stack.ts";
import { takeSnapshot } from "./stack-files.ts";
import { Step } from "./step.ts";
import type { Workspace } from "./workspace.ts";

export interface RunOptions {
  readonly parallelism?: number;
  readonly failFast?: boolean;
  /** What followed `--`. */
  readonly args?: readonly string[];
}

/** How a stack's turn ended. What it found is on its step. */
export interface Outcome extends Partial<Pick<StackResult, "waitsFor" | "reason" | "pending">> {
  readonly status: StackResult["status"];
  readonly problems?: readonly Diagnostic[];
}

const CANCELLED = { status: "cancelled", reason: "the run was interrupted" } as const;

export interface PhaseWork {
  visit(step: Step): Promise<Outcome>;
  /** In place of the selection's own graph. */
  readonly order?: Graph;
  /** See `Walker`. */
  readonly ahead?: (stack: Stack) => Promise<void>;
}

/** One command's pass over a selection: it walks the graph, turns what happens into results, and tells of it. */
export class Run {
  orphans: readonly Orphan[] = [];
  missingBackend: readonly BackendPart[] = [];
  readonly #diagnostics: Diagnostic[] = [];
  readonly #snapshotTaken: Promise<void>;
  readonly #tools = new Map<string, string>();

  constructor(
    readonly workspace: Workspace,
    readonly selection: Selection,
    readonly io: Io,
    readonly options: RunOptions,
  ) {
    const { interrupt, kill } = workspace.options.signals;
    setMaxListeners(0, interrupt, kill);
    this.#snapshotTaken = takeSnapshot(workspace, selection.stacks);
    // It is awaited before the first stack starts, and the run may fail sooner.
    this.#snapshotTaken.catch(() => {});
    for (const warning of selection.warnings) this.report(warning);
  }

  get interrupted(): boolean {
    return this.workspace.options.signals.interrupt.aborted;
  }

  /** A problem of the run as a whole. */
  report(problem: Diagnostic): void {
    const diagnostic = this.workspace.masker.diagnostic(problem);
    this.#diagnostics.push(diagnostic);
    this.io.emit({ type: "diagnostic", diagnostic });
  }

  result(command: RunResult["command"], stacks: readonly StackResult[]): RunResult {
    const { orphans, missingBackend } = this;
    return { command, stacks, orphans, missingBackend, diagnostics: this.#diagnostics };
  }

  /** Gives each stack a turn. The results are in dependency order. */
  async phase(phase: Phase, work: PhaseWork): Promise<StackResult[]> {
    const { workspace, selection, io, options } = this;
    await this.#snapshotTaken;
    for (const stack of selection.stacks) this.#tools.set(stack.id, (await stack.outline()).tool);
    const results = new Map<string, StackResult>();
    const running = new Set<string>();
    let failed = false;

    const end = (result: StackResult): void => {
      results.set(result.id, result);
      failed ||= result.status === "failed";
      io.emit({ type: "stack-ended", result });
    };

    const { interrupt, kill } = workspace.options.signals;
    const listening = [
      onAbort(interrupt, () => io.emit({ type: "interrupted", level: "gentle", running: [...running] })),
      onAbort(kill, () => io.emit({ type: "interrupted", level: "kill", running: [...running] })),
    ];

    io.emit({ type: "phase-started", phase, stacks: [...selection.graph.keys()] });
    await walk(work.order ?? orderFor(phase, selection.graph), {
      parallelism: options.parallelism ?? defaultParallelism(),
      halted: () => this.interrupted || (failed && options.failFast === true),
      ahead: work.ahead && (async (id) => work.ahead?.(workspace.stack(id))),
      visit: async (id) => {
        running.add(id);
        io.emit({ type: "stack-started", id });
        const step = new Step(workspace.stack(id), (event) => io.emit(event));
        const outcome = await work.visit(step).catch((thrown: unknown) => this.#mishap(step, thrown));
        step.close();
        running.delete(id);
        end(this.resultOf(step, outcome));
        return outcome.status !== "failed" && outcome.status !== "cancelled";
      },
      skip: (id, blockedBy) => {
        const blocked = blockedBy !== undefined && results.get(blockedBy)?.status === "failed";
        const reason = blocked ? `${blockedBy} failed` : "another stack failed, under --fail-fast";
        end({ ...this.#untouched(id), ...(this.interrupted && !blocked ? CANCELLED : { status: "skipped", reason }) });
      },
    }).finally(() => {
      for (const stop of listening) stop();
    });

    const ordered = selection.stacks.flatMap(({ id }) => results.get(id) ?? []);
    io.emit({ type: "phase-ended", phase, results: ordered });
    return ordered;
  }

  /** What a step has come to, with every text masked and no values of changes. */
  resultOf(step: Step, { problems = [], ...outcome }: Outcome): StackResult {
    const { masker } = this.workspace;
    const { stack, findings, startedAt, logFile } = step;
    return {
      ...this.#untouched(stack.id),
      ...outcome,
      reason: outcome.reason && masker.mask(outcome.reason),
      startedAt: step.ahead?.startedAt ?? startedAt,
      durationMs: step.ahead?.durationMs ?? Date.now() - startedAt,
      logFile,
      changes: (findings?.changes ?? []).map(({ address, action }) => ({ address: masker.mask(address), action })),
      display: findings?.display ?? [],
      notes: [...new Set([...(findings?.notes ?? []), ...step.notes])].map((note) => masker.mask(note)),
      diagnostics: distinct([...step.warnings, ...problems]).map((one) =>
        masker.diagnostic({ ...one, stack: stack.id }),
      ),
    };
  }

  #untouched(id: string): Omit<StackResult, "status"> {
    const dependencies = this.selection.graph.get(id) ?? [];
    const nothing = { changes: [], waitsFor: [], notes: [], diagnostics: [], display: [] };
    return { id, tool: this.#tools.get(id) ?? "", startedAt: Date.now(), durationMs: 0, dependencies, ...nothing };
  }

  /** What an interrupted tool says is in its log. Only state that was not saved is too grave to leave there. */
  #mishap(step: Step, thrown: unknown): Outcome {
    const problems = thrown instanceof Cancelled ? [] : diagnosticsOf(thrown);
    if (problems.some(({ code }) => code === "state-not-saved" || code === "tool-killed"))
      return { status: "failed", problems };
    if (step.timedOut !== undefined) {
      const at = step.stack.definition.positionOf(["timeout"]);
      const message = `${step.stack.id} was interrupted at its timeout of ${ms(step.timedOut)}`;
      const timeout = error("timeout", message, { at, hint: "run it again, or raise the timeout" });
      return { status: "failed", problems: [timeout, ...problems] };
    }
    if (this.interrupted) return CANCELLED;
    return { status: "failed", problems };
  }
}

function orderFor(phase: Phase, graph: Graph): Graph {
  if (phase === "validate" || phase === "drift") return new Map([...graph.keys()].map((id) => [id, []]));
  return phase === "destroy" || phase === "plan-destroy" ? reversed(graph) : graph;
}
