import type { Sample } from "./measure.ts";
import type { Finding, Medians } from "./race.ts";

export interface Result {
  readonly row: string;
  readonly runs: number;
  readonly medians: Medians;
  readonly findings: readonly Finding[];
}

const COLUMNS: readonly (readonly [keyof Sample, string, (value: number) => string])[] = [
  ["wall", "time", (seconds) => `${seconds.toFixed(seconds < 1 ? 3 : 2)} s`],
  ["cpu", "CPU", (seconds) => `${seconds.toFixed(2)} s`],
  ["memory", "peak memory", (megabytes) => `${megabytes.toFixed(0)} MB`],
  ["total", "of all processes", (megabytes) => `${megabytes.toFixed(0)} MB`],
  ["processes", "tofu processes", String],
];

function table(head: readonly string[], lines: readonly (readonly string[])[]): string {
  return [head, head.map(() => "---"), ...lines].map((cells) => `| ${cells.join(" | ")} |\n`).join("");
}

/** The targets, and then the medians, each with its ratio to the first contender of its row. */
export function markdown(results: readonly Result[]): string {
  const verdicts = results.flatMap(({ row, findings }) =>
    findings.map(({ what, found, target, holds }) => [`\`${row}\``, what, found, target, holds ? "yes" : "**no**"]),
  );
  const figures = results.flatMap(({ row, runs, medians }) => {
    const [first] = medians.values();
    return [...medians].map(([name, sample]) => {
      const cells = COLUMNS.map(([measure, , format]) => {
        const base = sample === first ? 0 : (first?.[measure] ?? 0);
        return format(sample[measure]) + (base > 0 ? ` (${(sample[measure] / base).toFixed(2)}×)` : "");
      });
      return [...(sample === first ? [`\`${row}\``, String(runs)] : ["", ""]), name, ...cells];
    });
  });
  return [
    table(["row", "what", "measured", "target", "holds"], verdicts),
    table(["row", "runs", "contender", ...COLUMNS.map(([, title]) => title)], figures),
  ].join("\n");
}
