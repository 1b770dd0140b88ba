import { resolve } from "node:path";
import { Failure, failure } from "../core/diagnostics.ts";
import { stringifyJson } from "../core/json.ts";
import {
  hasSecret,
  hasUnknown,
  mapLeaves,
  markSecret,
  reveal,
  Secret,
  textOf,
  Unknown,
  type Value,
} from "../core/values.ts";
import {
  andThen,
  attempt,
  type Expression,
  evaluateLazily,
  force,
  Lazy,
  partsOf,
  type Scope,
  stepsOf,
} from "../hcl/index.ts";
import { sha256 } from "../host/hashing.ts";
import { Cell } from "./cell.ts";
import type { ReadingOptions } from "./reading.ts";
import { ASKS_FOR_ROOT } from "./run-command.ts";

const ASKS_AWS = /^get_aws_/;
const DIFFERS_EACH_RUN = /^(timestamp|uuid|bcrypt)$/;
const TAKES_A_PATH =
  /^(file\w*|templatefile|find_in_parent_folders|read_terragrunt_config|read_tfvars_file|sops_decrypt_file)$/;

/**
 * What a reading leaves unknown, besides outputs and secrets:
 * - `job`: all that may differ between two jobs on one commit, which is the environment and every command as well.
 * - `turn`: the commands that Terragrunt runs only in a unit's turn, once its dependencies have been applied.
 * - `nothing`: the last resort, where a file can't be found without one of those.
 */
export type Withheld = "job" | "turn" | "nothing";

/** Options for a reading whose cells can be compared by `fingerprint`. */
export function withholding(withheld: Withheld): Omit<ReadingOptions, "outputs"> {
  const strict = withheld !== "nothing";
  return {
    digests: true,
    onUnknown: readUnreached,
    functions(name, { call: standard, dir, reading }) {
      if (DIFFERS_EACH_RUN.test(name) || (strict && ASKS_AWS.test(name))) return () => new Unknown();
      if (standard === undefined) return undefined;
      if (name === "get_env") return withheld === "job" ? () => new Unknown() : undefined;
      if (name === "run_cmd") {
        return async (args, call) => {
          const early = reading.trail.some(({ written }) => /^(local|include)\./.test(written.name));
          if (!strict || args.join(" ").endsWith(ASKS_FOR_ROOT) || (withheld === "turn" && early))
            return standard(args, call);
          for (const word of args)
            if (typeof word === "string" && /^[^\0\n]{1,255}$/.test(word)) await reading.files.read(resolve(dir, word));
          return new Unknown();
        };
      }
      if (!TAKES_A_PATH.test(name)) return undefined;
      return async (args, call) => {
        const [path] = args;
        if (strict && path instanceof Unknown && path.waitsFor.length === 0) {
          throw failure("misplaced-output", `${name} is given a path that this reading doesn't know`);
        }
        const isSops = name === "sops_decrypt_file";
        // These give an unknown value whatever the file holds, and a change to the file must still show.
        if (typeof path === "string" && (isSops || name === "templatefile")) {
          await reading.files.read(resolve(isSops ? dir : (call.scope.dir ?? dir), path));
        }
        return isSops && strict ? new Unknown([], true) : standard(args, call);
      };
    },
  };
}

/** The body of a loop over an unknown value is never evaluated. What it would read must still count. */
async function readUnreached(expression: Expression, scope: Scope, unreached = false): Promise<void> {
  const failed = Symbol();
  const tried = (): unknown =>
    attempt(
      () => andThen(evaluateLazily(expression, scope), (value) => force(value, expression.at)),
      (thrown) => {
        if (thrown instanceof Failure) return failed;
        throw thrown;
      },
    );
  const isOpen = unreached && (await tried()) === failed;
  for (const part of partsOf(expression)) {
    // What a failed access starts from is the whole of `local` or `dependency`, most of which the expression doesn't use.
    if (expression.kind === "access" && part === expression.of && stepsOf(part)) continue;
    await readUnreached(part, scope, isOpen || expression.kind === "for" || expression.kind === "splat");
  }
}

/** Turns cells into values that are known throughout, and the same in every checkout. */
export class Fingerprints {
  readonly #digests = new Map<Cell, Value>();

  constructor(
    /** Takes the checkout's path out of a text. */
    private readonly portable: (text: string) => string,
  ) {}

  /** The cell's value. Each unknown part stands as its expression, with a digest of all that the expression read. */
  async of(cell: Cell): Promise<Value> {
    const value = await cell.value();
    if (!hasUnknown(value)) return this.plain(value);
    const digest = this.#digest(cell);
    const text = `\${${expressionOf(cell).replace(/\s+/g, " ").slice(0, 200)}} #${textOf(digest)?.slice(0, 12)}`;
    return mapLeaves(this.plain(value), (leaf) => {
      return leaf instanceof Unknown ? (hasSecret(digest) ? markSecret(text) : text) : leaf;
    });
  }

  plain(value: Value): Value {
    return mapLeaves(value, (leaf) => {
      if (leaf instanceof Secret) return new Secret(this.plain(leaf.reveal()));
      return typeof leaf === "string" ? this.portable(leaf) : leaf;
    });
  }

  /** It is secret if a secret went into it, because a short one could be guessed from it. */
  #digest(cell: Cell): Value {
    const { result } = cell;
    if (result !== undefined && !(result instanceof Lazy) && !hasUnknown(result)) return this.#hashed(result);
    if (this.#digests.has(cell)) return this.#digests.get(cell) as Value;
    this.#digests.set(cell, "");
    const reads = Array.from(cell.reads, (read) =>
      read instanceof Cell ? this.#digest(read) : [read.about, read.value],
    );
    const digest = this.#hashed([cell.written.text, ...reads]);
    this.#digests.set(cell, digest);
    return digest;
  }

  #hashed(value: Value): Value {
    const known = mapLeaves(this.plain(value), (leaf) => (leaf instanceof Unknown ? null : leaf));
    const digest = sha256(stringifyJson(reveal(known)));
    return hasSecret(known) ? markSecret(digest) : digest;
  }
}

/** A merged value has no text of its own. */
function expressionOf(cell: Cell): string {
  const written = [...cell.reads].filter((read) => read instanceof Cell);
  return cell.written.text || written.map(expressionOf).join(", ");
}
