import type { Position } from "../core/diagnostics.ts";
import type { Value } from "../core/values.ts";
import { andThen, type Eventually, type Expression, type Files, type HclFunction, type Scope } from "../hcl/index.ts";
import { sha256 } from "../host/hashing.ts";
import type { Fact, Trail } from "./cell.ts";
import type { Repository } from "./repository.ts";

export interface OutputRequest {
  /** The folder of the unit whose outputs are wanted. */
  readonly dir: string;
  /** Undefined for the map of all of them. */
  readonly key?: string;
  /** The `mock_outputs` of the block that asks. */
  readonly mocks: () => Promise<Value>;
  readonly at: Position;
}

export interface StandardFunction {
  readonly call: HclFunction | undefined;
  /** The folder from which Terragrunt's own functions take a relative path. */
  readonly dir: string;
  readonly reading: Reading;
}

export interface ReadingOptions {
  /** Throws an `HclError` for an output that the unit doesn't have. */
  readonly outputs: (request: OutputRequest) => Eventually<Value>;
  /** In place of the command that the user gave. */
  readonly command?: string;
  /** Replaces functions, Terragrunt's or OpenTofu's. Undefined leaves one as it is. */
  readonly functions?: (name: string, standard: StandardFunction) => HclFunction | undefined;
  /** Further fields for every scope. */
  readonly scope?: object;
  /** Called for each expression whose value is not wholly known, while its cell is still on the trail. */
  readonly onUnknown?: (expression: Expression, scope: Scope) => Promise<void>;
  /** Whether cells remember the digest of each file that they read. */
  readonly digests?: boolean;
}

/** One evaluation of one unit, with one way to answer for its dependencies. */
export class Reading {
  readonly trail: Trail = [];
  /** The files that went into it so far. */
  readonly filesRead = new Set<string>();
  /** Those among them that `mark_as_read` named. */
  readonly marked = new Set<string>();
  /** How often each call that gives a new value every time has been made. */
  readonly calls = new Map<string, number>();
  readonly files: Files;

  constructor(
    readonly repository: Repository,
    /** The folder of the unit. */
    readonly dir: string,
    readonly options: ReadingOptions,
  ) {
    const { cwd, env } = repository.host;
    const when = <T>(path: string, look: () => T): Eventually<T> => andThen(repository.ready(path), look);
    const noted = <T extends Value | undefined>(path: string, value: T): T => {
      this.note({ about: path, value: value ?? null });
      return value;
    };
    this.files = {
      cwd,
      home: env.HOME ?? "",
      label: (path) => repository.label(path),
      list: (path) => when(path, () => noted(path, repository.list(path))),
      kind: (path) =>
        when(path, () => {
          const kind = repository.kind(path);
          if (kind === "file") repository.filesRead.add(repository.real(path));
          return noted(path, kind);
        }),
      read: (path) => when(path, () => (repository.kind(path) === "file" ? this.read(path) : undefined)),
    };
  }

  get command(): string {
    return this.options.command ?? this.repository.host.flags.command;
  }

  note(fact: Fact): void {
    this.trail.at(-1)?.reads.add(fact);
  }

  mark(path: string): void {
    this.marked.add(path);
    this.filesRead.add(path);
  }

  read(path: string): Buffer {
    const bytes = this.repository.read(path);
    this.filesRead.add(path);
    if (this.options.digests) this.note({ about: path, value: sha256(bytes) });
    return bytes;
  }
}
