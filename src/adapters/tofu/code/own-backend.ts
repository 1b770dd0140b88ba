import { readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import * as z from "zod";
import { Unknown, type Value, type ValueMap } from "../../../core/values.ts";
import { attempt } from "../../../host/expected.ts";
import { isFile } from "../../../host/files.ts";
import type { Env } from "../../../host/runner.ts";
import type { Configuration } from "./configuration.ts";
import type { Evaluator } from "./evaluate.ts";
import { ANCHOR, exactly, type Guesses, HOLE, isCollection, isIndex, withoutAnchors } from "./guesses.ts";
import { readAssignments } from "./native-syntax.ts";
import { expand } from "./paths.ts";
import { type Entry, type Expr, lineAt, stringOf } from "./syntax.ts";

/** Where the bare tool would keep a module's state, or has kept it. */
export interface OwnBackend {
  /** `cloud` for a `cloud` block. */
  readonly type: string;
  /** Those that are set and not empty. A value that can't be worked out has holes. */
  readonly settings: ReadonlyMap<string, string>;
  /** The file that says so, from the module's folder, or the variable. */
  readonly origin: string;
  readonly line?: number;
}

const SETTINGS_FILE = /\.tfbackend$|(^|[._-])backend([._-].*)?\.(hcl|conf|config|tfvars)$/;
const RECORD = z.object({
  backend: z.object({ type: z.string(), config: z.record(z.string(), z.unknown()).nullish() }),
});

/** The `backend` or `cloud` block in force: an override file's replaces any other. */
export function backendBlock(module: Evaluator): OwnBackend | undefined {
  const block = backendIn(module.code);
  return block && { ...block, settings: settingsOf(block.body, module) };
}

/** The same block as it is written. */
export function backendIn(
  code: Configuration,
): (Omit<OwnBackend, "settings"> & { body: readonly Entry[] }) | undefined {
  let found: ReturnType<typeof backendIn>;
  for (const { name, text, blocks } of code.files) {
    for (const { key, value } of blocks.flatMap(({ type, body }) => (type === "terraform" ? body : []))) {
      const cloud = stringOf(key) === "cloud" ? objectsIn(value).map((it) => ["cloud", it] as const) : [];
      for (const [type, { entries }] of stringOf(key) === "backend" ? labelled(value) : cloud) {
        found = { type, body: entries, origin: name, line: lineAt(text, key.start) };
      }
    }
  }
  return found;
}

/** A block's arguments. One that can't be worked out is unknown. */
export function argumentsOf(body: readonly Entry[], module: Evaluator): ValueMap {
  const asValue = (guesses: Guesses): Value => {
    const [only = HOLE, ...others] = guesses;
    if (others.length > 0 || only === null || !isCollection(only)) {
      return only === null && others.length === 0 ? null : (exactly(guesses)?.replaceAll(ANCHOR, "") ?? new Unknown());
    }
    const entries = only.entries.map(([key, value]) => [key, asValue(value())] as const);
    return entries.every(([key]) => isIndex(key)) ? entries.map(([, value]) => value) : Object.fromEntries(entries);
  };
  return Object.fromEntries(body.map(({ key, value }) => [stringOf(key), asValue(module.guesses(value))]));
}

/** Adds what `-backend-config` would: from `TF_CLI_ARGS`, or else from each settings file in the module. */
export function completions(block: OwnBackend, dir: string, env: Env): OwnBackend[] {
  const inFile = (path: string): [string, string][] => {
    const text = isFile(path) ? readFileSync(path, "utf8") : "";
    return readAssignments(text).map(({ key, value }) => [stringOf(key) ?? "", stringOf(value) ?? ""]);
  };
  const completed = (origin: string, more: readonly [string, string][]): OwnBackend => ({
    type: block.type,
    settings: new Map([...block.settings, ...more.filter(([, value]) => value !== "")]),
    origin,
  });
  const words = `${env.TF_CLI_ARGS ?? ""} ${env.TF_CLI_ARGS_init ?? ""}`.replace(/["']/g, "");
  const given = [...words.matchAll(/-backend-config[= ](?:(\w+)=)?(\S+)/g)].flatMap(
    ([, name, value = ""]): [string, string][] => (name ? [[name, value]] : inFile(resolve(dir, value))),
  );
  if (given.length > 0) return [completed(env.TF_CLI_ARGS_init ? "TF_CLI_ARGS_init" : "TF_CLI_ARGS", given)];
  const files = [...expand(join(dir, HOLE)), ...expand(join(dir, HOLE, HOLE))];
  return files
    .filter((file) => SETTINGS_FILE.test(basename(file)))
    .map((file) => completed(file.slice(dir.length + 1), inFile(file)));
}

/** The backend that the bare tool's `init` last recorded. */
export function recordedBackend(dir: string, dataDir: string): OwnBackend | undefined {
  const origin = join(dataDir, "terraform.tfstate");
  const record = attempt(() => RECORD.parse(JSON.parse(readFileSync(resolve(dir, origin), "utf8"))).backend);
  const texts = Object.entries(record?.config ?? {}).flatMap(([name, value]) =>
    typeof value === "string" && value !== "" ? [[name, value] as const] : [],
  );
  return record && { type: record.type, settings: new Map(texts), origin };
}

type ObjectExpr = Expr & { readonly kind: "object" };

function objectsIn(value: Expr): ObjectExpr[] {
  return (value.kind === "tuple" ? value.parts : [value]).filter((part) => part.kind === "object");
}

/** JSON has the label as a key. */
function labelled(value: Expr): (readonly [label: string, body: ObjectExpr])[] {
  return objectsIn(value).flatMap((object) =>
    object.label !== undefined
      ? [[object.label, object] as const]
      : object.entries.flatMap(({ key, value }) =>
          objectsIn(value).map((body) => [stringOf(key) ?? "", body] as const),
        ),
  );
}

function settingsOf(entries: readonly Entry[], module: Evaluator): Map<string, string> {
  const texts = entries.map(({ key, value }): [string, string] => {
    const [text = "", ...others] = module.texts(value);
    return [stringOf(key) ?? "", others.length > 0 ? HOLE : withoutAnchors(text)];
  });
  return new Map(texts.filter(([, text]) => text !== ""));
}
