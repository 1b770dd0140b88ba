import type { Command, Meter, Sample } from "./measure.ts";

export interface Contender {
  readonly name: string;
  /** Called before each run, outside the clock. */
  readonly command: () => Command;
  /** Whether it needs one run beforehand, as a folder does that is to be measured warm. */
  readonly warmUp?: boolean;
}

/** The ratio of two contenders' medians, and its bound. */
export type Target = {
  readonly of: string;
  readonly to: string;
  readonly measure: keyof Sample;
} & ({ readonly atMost: number } | { readonly atLeast: number });

export interface Race {
  /** The first is the one that the others are compared with. */
  readonly contenders: readonly Contender[];
  readonly targets: readonly Target[];
  /** Checks beyond ratios, made after the runs. */
  readonly findings?: () => readonly Finding[];
}

export interface Finding {
  readonly what: string;
  readonly found: string;
  readonly target: string;
  readonly holds: boolean;
}

export type Medians = ReadonlyMap<string, Sample>;

/** The contenders take turns, so that a slow minute of the machine falls on all of them. */
export async function runRace({ contenders }: Race, meter: Pick<Meter, "run">, runs: number): Promise<Medians> {
  for (const { command, warmUp } of contenders) if (warmUp) await meter.run(command());
  const samples = new Map(contenders.map(({ name }) => [name, [] as Sample[]]));
  for (let run = 0; run < runs; run++) {
    for (const { name, command } of contenders) samples.get(name)?.push(await meter.run(command()));
  }
  return new Map(
    [...samples].map(([name, all]) => {
      const of = (measure: keyof Sample): number => median(all.map((sample) => sample[measure]));
      return [
        name,
        { wall: of("wall"), cpu: of("cpu"), memory: of("memory"), total: of("total"), processes: of("processes") },
      ];
    }),
  );
}

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

const TITLES: Partial<Record<keyof Sample, string>> = { wall: "time", total: "memory of all processes" };

export function judge(target: Target, medians: Medians): Finding {
  const { of, to, measure } = target;
  const ratio = (medians.get(of)?.[measure] ?? Number.NaN) / (medians.get(to)?.[measure] ?? Number.NaN);
  const found = { what: `${TITLES[measure] ?? measure}: ${of} ÷ ${to}`, found: ratio.toFixed(2) };
  return "atMost" in target
    ? { ...found, target: `at most ${target.atMost}`, holds: ratio <= target.atMost }
    : { ...found, target: `at least ${target.atLeast}`, holds: ratio >= target.atLeast };
}
