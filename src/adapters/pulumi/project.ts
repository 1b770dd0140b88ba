import { basename, extname, join, resolve } from "node:path";
import { LineCounter, parseDocument } from "yaml";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { fromPlain, toPlain } from "../../core/json.ts";
import { field, isMap, textOf, type Value, type ValueMap } from "../../core/values.ts";
import { readIfThere, statOf } from "../../host/files.ts";
import { mapAt } from "../value-at.ts";

/** How `Pulumi.yaml` declares a config key. */
export interface Declaration {
  readonly type?: string;
  readonly items?: Declaration;
  readonly secret?: boolean;
}

/** What `Pulumi.yaml` says. */
export interface PulumiProject {
  readonly name: string;
  readonly file: string;
  /** All of the file, which is also the program where that is Pulumi YAML. */
  readonly content: ValueMap;
  readonly runtime: string;
  /** Those of the runtime's options that lead to files. */
  readonly options: z.infer<typeof runtimeOptions>;
  /** The program's folder or file. */
  readonly main: string;
  /** The folder of the `Pulumi.STACK.yaml` files. */
  readonly configDir: string;
  /** By whole key, such as `shop:size`. */
  readonly declared: ReadonlyMap<string, Declaration>;
  stackFile(stack: string): string;
}

const PROJECT_FILES = ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"];

const declaration: z.ZodType<Declaration> = z.object({
  type: z.string().optional(),
  items: z.lazy(() => declaration).optional(),
  secret: z.boolean().optional(),
});

const option = z.string().optional().catch(undefined);
const runtimeOptions = z.object({ toolchain: option, virtualenv: option, tsconfig: option, binary: option }).catch({});

const projectSchema = z.object({
  name: z.string().regex(/^(?!\.+$)[\w.-]+$/, "expected letters, digits, dots, hyphens or underscores"),
  runtime: z.union([
    z.string().transform((name) => ({ name, options: {} })),
    z.object({ name: z.string(), options: runtimeOptions }),
  ]),
  main: z.string().nullish(),
  stackConfigDir: z.string().nullish(),
  // A key may hold a bare default in place of a declaration. Pulumi itself checks the rest.
  config: z.record(z.string(), declaration.catch({})).catch({}),
});

export function hasProject(dir: string): boolean {
  return PROJECT_FILES.some((name) => statOf(join(dir, name)));
}

export function readProject(dir: string): PulumiProject {
  for (const name of PROJECT_FILES) {
    const file = join(dir, name);
    const content = readPulumiFile(file);
    if (content === undefined) continue;
    const { data, error } = projectSchema.safeParse(toPlain(content));
    if (data === undefined) {
      const problems = error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`);
      throw failure("pulumi-bad-file", `${file} is not a valid Pulumi project\n${problems.join("\n")}`);
    }
    const configDir = resolve(dir, data.stackConfigDir ?? "");
    return {
      name: data.name,
      file,
      content,
      runtime: data.runtime.name,
      options: data.runtime.options,
      main: resolve(dir, data.main ?? ""),
      configDir,
      declared: new Map(Object.entries(data.config).map(([key, type]) => [wholeKey(data.name, key), type])),
      stackFile: (stack) => join(configDir, `Pulumi.${stack}${extname(name)}`),
    };
  }
  throw failure("pulumi-no-project", `${dir} has no Pulumi.yaml`, {
    hint: "a Pulumi stack's source is the folder that holds Pulumi.yaml",
  });
}

/** A key with no namespace belongs to the project. */
export function wholeKey(project: string, key: string): string {
  return key.includes(":") ? key : `${project}:${key}`;
}

/** The config in a stack's file or in the project's, by whole key. */
export function configOf({ name }: PulumiProject, file: ValueMap): Map<string, Value> {
  return new Map(Object.entries(mapAt(file, "config")).map(([key, value]) => [wholeKey(name, key), value]));
}

/** The name that Pulumi knows a stack by. */
export function stackName(id: string, settings: ValueMap): string {
  return textOf(field(settings, "stack")) ?? id.replaceAll("/", ".");
}

export function isStackFile(path: string): boolean {
  return /^Pulumi\..+\.(ya?ml|json)$/.test(basename(path));
}

/** A project's or a stack's file. Undefined if it doesn't exist. */
export function readPulumiFile(file: string): ValueMap | undefined {
  const bytes = readIfThere(file);
  if (bytes === undefined) return undefined;
  const lineCounter = new LineCounter();
  const options = { lineCounter, prettyErrors: false, merge: true, intAsBigInt: true };
  const document = parseDocument(new TextDecoder().decode(bytes), options);
  const [problem] = document.errors;
  if (problem) {
    throw failure("pulumi-bad-file", `${file}:${lineCounter.linePos(problem.pos[0]).line}: ${problem.message}`);
  }
  let content: Value;
  try {
    content = fromPlain(document.toJS() ?? {});
  } catch (thrown) {
    throw failure("pulumi-bad-file", `${file}: ${(thrown as Error).message}`);
  }
  if (!isMap(content)) throw failure("pulumi-bad-file", `${file} must hold a map`);
  return content;
}
