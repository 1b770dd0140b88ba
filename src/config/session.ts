import { createHash } from "node:crypto";
import { isAbsolute } from "node:path";
import type { z } from "zod";
import { type Credential, credentialRead, credentialsAmong } from "../core/credentials.ts";
import { failure, type Position } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import type { ReadSecret, SecretRequest } from "../core/requests.ts";
import {
  formatPath,
  hasSecret,
  hasUnknown,
  leaves,
  mapLeaves,
  Numeral,
  Secret,
  textOf,
  Unknown,
  type Value,
} from "../core/values.ts";
import { type Datum, derive, Namespace, taint, textFor, toValue, unwrap } from "../expr/datum.ts";
import { evaluate } from "../expr/evaluate.ts";
import { discreetly, joinText } from "../expr/functions.ts";
import { LIMITS, pastLimit } from "../expr/limits.ts";
import { conform, nullUnsets } from "./conform.ts";
import type { MergedEnvironment } from "./environment.ts";
import { Cell, type Entry, type Evaluation, MergedMap } from "./merge.ts";
import { type Embedded, inTurn, placed, type TextNode } from "./nodes.ts";
import { AllOutputs, type OutputReader } from "./outputs.ts";
import type { MergedStack } from "./stack.ts";

/** How far the expressions of a session may reach. */
export type Reach =
  /** For what shapes the graph or locates state: no outputs and no secrets. */
  | { readonly kind: "fixed" }
  /** With `forState`, secrets are read also by a command that otherwise reads none. */
  | {
      readonly kind: "live";
      readonly outputs: OutputReader;
      readonly secrets?: ReadSecret;
      readonly forState?: boolean;
    }
  /** Secrets stand as unknown, and every branch that could be taken is looked into. */
  | {
      readonly kind: "edges" | "symbolic";
      readonly outputs: OutputReader;
      /** Also leaves unread what may differ between two jobs: variables, and files outside the project. */
      readonly anyJob?: boolean;
    };

export const FIXED: Reach = { kind: "fixed" };

export interface SessionOptions {
  readonly environment: MergedEnvironment;
  readonly stack?: MergedStack;
  readonly reach: Reach;
  /** The stacks whose `enabled` is waiting for this session. */
  readonly asking?: readonly MergedStack[];
  /** Set where this session evaluates the release itself. */
  readonly inRelease?: boolean;
  /** Told of each value that an expression names, and of those that were waiting for it. */
  readonly onTouch?: (cell: Cell, waiting: readonly Cell[]) => void;
}

/** A section of the environment whose entries each pass through `read`. */
class Projection extends Namespace {
  constructor(
    private readonly map: MergedMap,
    private readonly read: (key: string) => Promise<Value>,
  ) {
    super();
  }

  async get(key: string): Promise<Datum> {
    return this.map.cell(key).isSet ? this.read(key) : this.map.get(key);
  }

  has(key: string): Promise<Value> {
    return this.map.has(key);
  }

  async whole(): Promise<Value> {
    return Object.fromEntries(await inTurn(this.map.keys(), async (key) => [key, await this.read(key)]));
  }
}

/**
 * One evaluation of some settings, for one purpose. It shares no result with another, so none can carry one stack's
 * outputs or reads over to the next. Its methods must be called one at a time.
 */
export class Session implements Evaluation {
  readonly active: Cell[] = [];
  readonly explores: boolean;
  /** The top-level release keys that were read. */
  readonly release = new Map<string, Value>();
  private readonly sections = new Map<string, Cell>();

  private releaseSession?: Session;
  private steps = 0;
  /** What is being evaluated, for messages. */
  private subject: readonly string[] = [];

  constructor(private readonly options: SessionOptions) {
    this.explores = options.reach.kind === "edges" || options.reach.kind === "symbolic";
  }

  cell(path: readonly string[], pile: readonly Entry[]): Cell {
    this.subject = path;
    return new Cell(this, path, pile);
  }

  /** A cell's value, checked against its schema. Undefined if no layer sets it. */
  async checked(cell: Cell, schema: z.core.$ZodType, fallback?: Position): Promise<Value | undefined> {
    if (!cell.isSet) return undefined;
    const value = await this.value(cell);
    if (unwrap(value) === null && nullUnsets(schema)) return undefined;
    return conform(schema, value, { path: cell.path, nodes: cell.live.map((entry) => entry.node), fallback });
  }

  async value(cell: Cell): Promise<Value> {
    this.subject = cell.path;
    const value = await cell.value();
    if (this.options.reach.kind === "fixed" && hasSecret(value)) throw placed(this.refusal("secrets"), cell.at);
    return value;
  }

  touch(cell: Cell): void {
    this.spend(1);
    this.options.onTouch?.(cell, this.active);
  }

  text(node: TextNode): Promise<Datum> {
    const [only] = node.parts;
    return node.parts.length === 1 && typeof only === "object" ? this.embedded(only) : this.interpolate(node);
  }

  private async interpolate(node: TextNode): Promise<Value> {
    const parts = await inTurn(node.parts, async (part) => {
      if (typeof part === "string") return part;
      const value = await toValue(await this.embedded(part));
      try {
        if (!(value instanceof Unknown))
          textFor("an expression inside text", value, "convert it with tojson() or join()");
      } catch (thrown) {
        throw placed(thrown, part.at);
      }
      return value;
    });
    if (hasUnknown(parts)) return derive("text", parts);
    const text = joinText(
      parts.map((part) => textOf(part) ?? ""),
      "",
    );
    return hasSecret(parts) ? this.announce(taint(text)) : text;
  }

  private async embedded({ term, at }: Embedded): Promise<Datum> {
    try {
      const datum = await evaluate(term, {
        explores: this.explores,
        root: (name) => this.root(name, at),
        call: (name, operands) => this.call(name, operands),
        spend: (steps) => this.spend(steps),
        computed: (operands, result) => this.follow(operands, result),
      });
      return datum instanceof MergedMap ? datum : this.announce(await toValue(datum));
    } catch (thrown) {
      throw placed(thrown, at);
    }
  }

  private announce(value: Value): Value {
    const found = leaves(value);
    this.spend(found.length / 10);
    for (const leaf of found) if (leaf instanceof Secret) this.options.environment.estate.onSecret(leaf);
    return value;
  }

  private hide(credentials: readonly Credential[]): void {
    const { estate } = this.options.environment;
    for (const credential of credentials) estate.hide(credential);
    if (this.options.inRelease) estate.releaseMasker.add(credentials);
  }

  /** What is computed from a credential is hidden too. */
  private follow(operands: readonly Value[], result: Value): Value {
    this.hide(this.options.environment.estate.derivedCredentials(operands, result));
    return result;
  }

  spend(steps: number): void {
    this.steps += steps;
    if (this.steps > LIMITS.steps)
      throw pastLimit("these expressions take too much work", LIMITS.steps, "steps for a stack");
  }

  private refusal(what: "outputs" | "secrets"): Error {
    return failure(
      what === "outputs" ? "misplaced-output" : "misplaced-secret",
      `${formatPath(this.subject)} can't use ${what}`,
      {
        hint: "what shapes the graph, locates state or is promoted must be known and plain before any stack runs",
      },
    );
  }

  /** One of the environment's top-level maps. */
  section(name: string): Promise<MergedMap> {
    return cached(this.sections, name, () => new Cell(this, [name], this.options.environment.pile(name))).section();
  }

  private async root(name: string, at: Position): Promise<Datum> {
    const { environment, stack, reach } = this.options;
    const { estate } = environment;
    switch (name) {
      case "project":
        // Two checkouts of one commit must compare equal.
        return { name: estate.name, dir: reach.kind === "symbolic" ? "." : estate.root };
      case "env":
        return { name: environment.name, slug: environment.slug, dir: environment.dir };
      case "stack":
        if (stack) return { name: stack.name, id: stack.id };
        throw failure(
          "unknown-name",
          `${formatPath(this.subject)} belongs to the whole environment, so it can't use "stack"`,
        );
      case "vars":
        return this.section(name);
      case "release": {
        const map = await this.section(name);
        return this.options.inRelease ? map : new Projection(map, (key) => this.releaseValue(key));
      }
      case "outputs":
        if (reach.kind === "fixed") throw this.refusal("outputs");
        return new AllOutputs(environment, reach.outputs, at);
      default: {
        // A cloud's settings.
        const map = await this.section(name);
        const asText = (value: Value): Value =>
          mapLeaves(value, (leaf) => (leaf instanceof Numeral ? leaf.text : leaf));
        return new Projection(map, async (key) => asText(await toValue(await map.get(key))));
      }
    }
  }

  /** In a session of its own, where no output or secret can be read. */
  private async releaseValue(key: string): Promise<Value> {
    const { environment, asking, onTouch } = this.options;
    this.releaseSession ??= new Session({ environment, reach: FIXED, asking, onTouch, inRelease: true });
    const cell = (await this.releaseSession.section("release")).cell(key);
    this.touch(cell);
    const value = await this.releaseSession.value(cell);
    this.release.set(key, value);
    return value;
  }

  private async call(name: string, operands: readonly Value[]): Promise<Value> {
    const [argument = null, fallback] = operands;
    const { environment, reach, asking } = this.options;
    const { estate } = environment;
    const names = name === "getenv" ? [argument] : operands;
    if (names.some((value) => value instanceof Unknown)) return derive(name, operands);
    const texts = names.map((value) => textFor(`the argument of ${name}()`, value));
    const [text = ""] = texts;
    if (name === "fromyaml") {
      return argument instanceof Secret
        ? taint(discreetly(name, () => estate.parseYaml(text)))
        : this.follow([text], estate.parseYaml(text));
    }
    if (names.some((value) => value instanceof Secret)) {
      throw failure("misplaced-secret", `the argument of ${name}() can't be a secret, as errors and logs show it`, {
        hint: "if it may be shown, wrap it in reveal()",
      });
    }
    const ofTheJob = name === "getenv" || (name === "file" && isAbsolute(estate.fromRoot(text)));
    if (ofTheJob && reach.kind === "symbolic" && reach.anyJob) return derive(name, operands);
    switch (name) {
      case "enabled":
        return (await environment.find(text)?.isEnabled(asking)) ?? false;
      case "file":
        return estate.fulfil({ kind: "file", path: estate.fromRoot(text) });
      case "getenv": {
        const given = await estate.fulfil({ kind: "getenv", name: text });
        const read = credentialRead(text, given);
        this.hide(read ? [read] : credentialsAmong({ [text]: given ?? fallback }));
        const value = given ?? fallback;
        if (value !== undefined) return value;
        if (reach.kind === "symbolic") return derive(name, operands);
        throw failure("missing-variable", `the environment variable ${text} is not set`, {
          hint: `set it, or give a default: getenv("${text}", "…")`,
        });
      }
      default:
        return this.secret({
          kind: "secret",
          store: name,
          args: name === "sops" ? [estate.fromRoot(text)] : texts,
          environment: environment.name,
        });
    }
  }

  private async secret(request: SecretRequest): Promise<Value> {
    const { reach, environment } = this.options;
    const { fulfil } = environment.estate;
    if (reach.kind === "fixed") throw this.refusal("secrets");
    if (reach.kind === "live") {
      const ask = reach.secrets ?? fulfil;
      const answer = await ask(request);
      return answer instanceof Unknown && reach.forState ? ask({ ...request, required: true }) : answer;
    }
    const { store, args } = request;
    if (reach.kind === "edges" || store !== "sops") return derive(store, args, true);
    // The encrypted file changes whenever a secret in it does.
    const encrypted = textOf(await fulfil({ kind: "file", path: args[0] ?? "" })) ?? "";
    return derive(store, [...args, createHash("sha256").update(encrypted).digest("hex").slice(0, 16)], true);
  }
}
