import type { Position } from "../core/diagnostics.ts";
import type { Value, ValueMap } from "../core/values.ts";

/** A file that goes over the module in the work copy, and that the engine need not read. */
export interface CopiedFile {
  readonly content: Uint8Array;
  readonly executable: boolean;
  /** Whether it may hold secrets, and so must not stay in the work folder. */
  readonly secret: boolean;
}

/** A command that runs in the module's copy, around the tool's own subcommands. */
export interface ModuleHook {
  readonly name: string;
  readonly when: "before" | "after" | "error";
  /** Such as `init` or `apply`. */
  readonly commands: readonly string[];
  readonly words: readonly Value[];
  /** Absolute. In place of the module's copy. */
  readonly dir?: string;
  /** Whether it runs though the tool or an earlier hook has failed. */
  readonly runOnError: boolean;
  /** Whether its standard output is dropped. */
  readonly quiet: boolean;
  /** For a hook that runs on an error: whether this one is meant. */
  readonly matches?: (message: string) => boolean;
  readonly at: Position;
}

export interface ModuleHooks {
  readonly hooks: readonly ModuleHook[];
  /** Variables for the hooks, under those of the tool. */
  readonly env: ValueMap;
  /** What hooks printed that ran before the settings were read. */
  readonly printed: string;
  /** Fails if hooks have written something in the module's copy that the inputs should have been read from. */
  check(dir: string, at: Position): Promise<void>;
}

/** What to do about an error whose message matches. */
export type ErrorRule = { readonly name: string; matches(message: string): boolean } & (
  | { readonly action: "retry"; readonly attempts: number; readonly delayMs: number }
  | {
      readonly action: "ignore";
      readonly message?: string;
      /** A JSON file to write, by its absolute path, that tells other programs of the error. */
      readonly signals?: { readonly file: string; readonly content: ValueMap };
      readonly at: Position;
    }
);

/** Why a command leaves a stack out when it runs many. */
export interface Exclusion {
  readonly at: Position;
  /** Which of the stacks that it depends on are left out with it. */
  readonly dependencies: "direct" | "all" | undefined;
  /** Whether it is left out even when it is named. */
  readonly evenAlone: boolean;
}
