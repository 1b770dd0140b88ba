import { join } from "node:path";
import { type Code, type Diagnostic, type Position, warning } from "../../core/diagnostics.ts";
import { attempt } from "../hcl/evaluate.ts";
import { Gap } from "../hcl/term.ts";
import { Config } from "../terragrunt/config.ts";
import { UNIT_FILE } from "../terragrunt/discover.ts";
import type { UnitContext } from "../terragrunt/functions.ts";
import type { Repository } from "../terragrunt/repository.ts";

/** A Terragrunt unit, and what its translation has to say about it. */
export class Unit implements UnitContext {
  readonly locals = new Map<string, string>();
  readonly notes: Diagnostic[] = [];
  /** What was not translated and has no value to stand in for. */
  readonly gaps: Gap[] = [];
  readonly at: Position;
  readonly config: Config | Gap;

  constructor(
    readonly repository: Repository,
    readonly dir: string,
    gap?: Gap,
  ) {
    const file = join(dir, UNIT_FILE);
    this.at = repository.topOf(file);
    this.config =
      gap ??
      attempt(this.at, () => {
        const config = new Config(file, this);
        config.includes();
        return config;
      });
  }

  note(message: string, at: Position | undefined, code: Code = "changed"): void {
    this.notes.push(warning(code, message, { at }));
  }

  /** Translates one part. If that gets stuck, the gap is kept and the other parts go on. */
  part<T>(at: Position, translate: () => T): T | undefined {
    const result = attempt(at, translate);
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
