import { type Code, type Diagnostic, type Position, warning } from "../../core/diagnostics.ts";
import type { FoundUnit } from "../../terragrunt/discover.ts";
import { openUnit } from "../../terragrunt/unit.ts";
import { Gap, orGap } from "../symbolic/term.ts";
import { symbolicReading } from "../terragrunt/functions.ts";
import type { MigratedRepository } from "../terragrunt/repository.ts";
import { readSettings, type Settings } from "../terragrunt/settings.ts";

/** A Terragrunt unit, and what its translation has to say about it. */
export class Unit {
  readonly notes: Diagnostic[] = [];
  /** What was not translated and has no value to stand in for. */
  readonly gaps: Gap[] = [];
  readonly dir: string;
  readonly at: Position;

  private constructor(
    readonly repository: MigratedRepository,
    readonly found: FoundUnit,
    readonly settings: Settings | Gap,
  ) {
    this.dir = found.dir;
    this.at = settings instanceof Gap ? found.at : settings.config.own.file.at;
  }

  static async read(repository: MigratedRepository, found: FoundUnit): Promise<Unit> {
    const read = async (): Promise<Settings> =>
      readSettings(await openUnit(repository, found, symbolicReading(repository)));
    return new Unit(repository, found, await orGap(found.at, read));
  }

  note(message: string, at: Position | undefined, code: Code = "changed"): void {
    this.notes.push(warning(code, message, { at }));
  }

  /** Translates one part. If that gets stuck, the gap is kept and the other parts go on. */
  part<T>(at: Position, translate: () => T): T | undefined {
    const result = orGap(at, translate);
    if (!(result instanceof Gap)) return result;
    this.gaps.push(result);
    return undefined;
  }
}

/** A map without its undefined entries and its empty maps and lists. */
export function present<T>(entries: Record<string, T | undefined>): Record<string, T> {
  const filled = (value: T | undefined): boolean =>
    value !== undefined && !["{}", "[]"].includes(JSON.stringify(value));
  return Object.fromEntries(Object.entries(entries).filter(([, value]) => filled(value))) as Record<string, T>;
}
