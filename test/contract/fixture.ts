import { existsSync } from "node:fs";
import { join } from "node:path";

/**
 * What a tool brings to the contract suite. The suite makes a project on moto with two stacks: `dev/origin`, an
 * OpenTofu stack with outputs, and `dev/subject`, which runs the fixture's module. `test/contract/TOOL.ts` exports
 * a `fixture`.
 *
 * The module takes these inputs, and puts them all into one real thing: a file, an object in a cluster.
 *
 * | input    | as written in the YAML                   | wanted as       |
 * |----------|------------------------------------------|-----------------|
 * | text     | an output with `${x}`, `%{y}`, `{{ z }}` | any, or string  |
 * | literal  | `$${aws:username}`                       | any, or string  |
 * | digits   | `012345678901`                           | string          |
 * | release  | `1.10`                                   | string          |
 * | big      | `9007199254740993`                       | number          |
 * | nothing  | `null`                                   | null            |
 * | word     | `no`                                     | string          |
 * | empty    | `""`                                     | string          |
 * | password | a field of a sensitive output            | string, which the module does not declare secret |
 *
 * It has two outputs: `text` and `password`, as they arrived.
 */
export interface Fixture {
  readonly tool: string;
  start(place: Place): Promise<Subject>;
}

export interface Place {
  /** An empty folder outside the project, for the real thing and for servers' files. */
  readonly dir: string;
  /** The environment that stackctl will get, pointed at moto. */
  readonly env: Readonly<Record<string, string | undefined>>;
}

export interface Subject {
  /** The module's files, by their path in its folder. */
  readonly files: Readonly<Record<string, string>>;
  /** Folders to link into the module's, by name, such as `node_modules`. */
  readonly links?: Readonly<Record<string, string>>;
  /** Keys for the stack besides `tool` and `source`, such as the tool's own block. `inputs` add to those above. */
  readonly stack: { readonly inputs?: Readonly<Record<string, unknown>>; readonly [key: string]: unknown };
  /** Added to stackctl's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** Files to write over the module's, so that the tool fails with a message of its own that holds `message`. */
  readonly broken: { readonly files: Readonly<Record<string, string>>; readonly message: string };
  /** Files to write over the module's, so that an apply stops halfway until `PLACE.dir/go-on` exists, or for good. */
  readonly slow: { readonly files: Readonly<Record<string, string>>; reached(): Promise<unknown> | boolean };
  /** A command for `exec`, and a text that it prints only when it sees this stack. */
  readonly inspection: { readonly command: string; readonly prints: string };
  /** Reads the real thing, without stackctl. Undefined while it doesn't exist. */
  deployed(): Promise<Deployed | undefined>;
  /** Changes or removes the real thing behind stackctl's back, in a way that `drift` finds and `apply` mends. */
  tamper(): Promise<void>;
  stop?(): Promise<void>;
}

export interface Deployed {
  readonly text: string;
  readonly literal: string;
  readonly digits: string;
  readonly release: string;
  /** Its digits, since a JavaScript number would round it. */
  readonly big: string;
  readonly nothing: null;
  readonly word: string;
  readonly empty: string;
  readonly password: string;
}

/** A shell command for `slow`, and whether it has started. */
export function stall(dir: string) {
  const command = `touch ${dir}/stalled; until [ -e ${dir}/go-on ] || [ ! -d ${dir} ]; do sleep 0.1; done`;
  return { command, reached: () => existsSync(join(dir, "stalled")) };
}
