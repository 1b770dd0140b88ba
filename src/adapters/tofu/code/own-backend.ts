import { readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import * as z from "zod";
import { statOf } from "../../../host/files.ts";
import type { Env } from "../../../host/runner.ts";
import type { Evaluator } from "./evaluate.ts";
import { HOLE, withoutAnchors } from "./guesses.ts";
import { type Parse, readAssignments } from "./native-syntax.ts";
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
  const found = module.code.files.flatMap(({ name, text, blocks }) =>
    blocks
      .filter(({ type }) => type === "terraform")
      .flatMap(({ body }) => body.filter(({ key }) => stringOf(key) === "backend" || stringOf(key) === "cloud"))
      .flatMap(({ key, value }) => {
        const bodies =
          stringOf(key) === "cloud" ? objectsIn(value).map((it) => ["cloud", it] as const) : labelled(value);
        const line = lineAt(text, key.start);
        return bodies.map(([type, { entries }]) => ({
          type,
          settings: settingsOf(entries, module),
          origin: name,
          line,
        }));
      }),
  );
  return found.at(-1);
}

/** The block with what `-backend-config` would add: from `TF_CLI_ARGS`, or else from each file in the module made for it. */
export function completions(block: OwnBackend, dir: string, env: Env, parse: Parse): OwnBackend[] {
  const inFile = (path: string): [string, string][] => {
    const text = statOf(path)?.isFile() ? readFileSync(path, "utf8") : "";
    return readAssignments(text, parse).map(({ key, value }) => [stringOf(key) ?? "", stringOf(value) ?? ""]);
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
  try {
    const { type, config } = RECORD.parse(JSON.parse(readFileSync(resolve(dir, origin), "utf8"))).backend;
    const texts = Object.entries(config ?? {}).flatMap(([name, value]) =>
      typeof value === "string" && value !== "" ? [[name, value] as const] : [],
    );
    return { type, settings: new Map(texts), origin };
  } catch {
    return undefined;
  }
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

/** What the keys of an S3 backend's workspaces start with. */
export function workspacePrefix(backend: OwnBackend | undefined): string {
  return backend?.settings.get("workspace_key_prefix") ?? "env:";
}
