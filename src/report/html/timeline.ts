import type { StackRecord } from "../schema.ts";
import { duration } from "../text.ts";
import { html, type Markup } from "./markup.ts";

/** The chain of dependencies that took longest in all: no parallelism can make the run shorter. */
function criticalPath(stacks: readonly StackRecord[]): StackRecord[] {
  interface Chain {
    readonly stack: StackRecord;
    readonly total: number;
    readonly before?: Chain;
  }
  const longest = (chains: readonly (Chain | undefined)[]): Chain | undefined =>
    chains.reduce((best, chain) => ((chain?.total ?? 0) > (best?.total ?? 0) ? chain : best), undefined);
  const chains = new Map<string, Chain>();
  for (const stack of stacks) {
    const before = longest(stack.dependencies.map((id) => chains.get(id)));
    chains.set(stack.id, { stack, before, total: stack.duration_ms + (before?.total ?? 0) });
  }
  const path: StackRecord[] = [];
  for (let link = longest([...chains.values()]); link; link = link.before) path.push(link.stack);
  return path.reverse();
}

/** Absent for records that hold no times. */
export function drawTimeline(
  stacks: readonly StackRecord[],
  badge: (stack: StackRecord) => Markup,
): Markup | undefined {
  const timed = stacks
    .flatMap((stack) => (stack.started_at ? [{ stack, start: Date.parse(stack.started_at) }] : []))
    .sort((a, b) => a.start - b.start);
  const first = timed[0]?.start;
  if (first === undefined) return undefined;
  const total = timed.reduce((latest, { stack, start }) => Math.max(latest, start + stack.duration_ms - first), 1);
  const percent = (milliseconds: number): string => `${((milliseconds / total) * 100).toFixed(2)}%`;
  const critical = new Set(criticalPath(stacks));
  const criticalTime = [...critical].reduce((sum, stack) => sum + stack.duration_ms, 0);

  const rows = timed.map(
    ({ stack, start }) => html`<tr data-id="${stack.id}" class="${stack.status}${critical.has(stack) && " critical"}">
<th scope="row">${stack.id}${critical.has(stack) && html` <span class="mark" title="on the critical path">◆</span>`}</th><td>${badge(stack)}</td>
<td class="track"><svg height="14" width="100%" role="img" aria-label="started after ${duration(start - first)}"><rect x="${percent(start - first)}" width="${percent(Math.max(stack.duration_ms, total / 400))}" y="1" height="12" rx="3"/></svg></td>
<td class="time">${duration(stack.duration_ms)}</td></tr>`,
  );
  const ticks = [0, 0.5, 1].map((part) => html`<span>${duration(total * part)}</span>`);
  return html`<p class="lead">The run took <b>${duration(total)}</b>. The critical path <span class="mark">◆</span>, its longest chain of dependencies, took <b>${duration(criticalTime)}</b>.</p>
<table><thead><tr><th>Stack</th><th>Result</th><th class="track"><div class="ticks">${ticks}</div></th><th class="time">Time</th></tr></thead><tbody>${rows}</tbody></table>`;
}
