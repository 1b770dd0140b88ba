// stackctl can't seal what Pulumi writes to a backend that only its CLI reaches. So a program that would put a secret
// input there without Pulumi's own mark has to be stopped at its preview.
import { readFile } from "node:fs/promises";
import { failure } from "../../core/diagnostics.ts";
import { formatPath, leaves, someLeaf, Unknown, type Value } from "../../core/values.ts";
import type { ResolvedStack } from "../contract/index.ts";
import { listFiles } from "../source-files.ts";
import { addressOf, type Properties } from "./checkpoint.ts";
import type { Events } from "./events.ts";
import { exposedPaths, fromEvent } from "./outputs.ts";
import { SHORTEST_DISTINCT } from "./secret-names.ts";
import { SecretTexts, secretTextsIn } from "./secret-texts.ts";

const CODE_FILE = /\.([cm]?[jt]sx?|py|go|cs|fs|vb|java|kt)$/;
const COMMENT_LINE = /^\s*(\/\/|#|\/?\*).*$/gm;
/** A call that reads config. It captures a `secret(` around it, the end of the method's name, and the key. */
const CONFIG_CALL =
  /(secret\(\s*[\w.]*?)?(?:\.require|(?:conf\w*|cfg)(?:\(\))?\.(?:get|try))(\w*)(?:<[^(]*>)?\(\s*["'`]([^"'`]+)/gi;

/** A program, and its inputs by whole config key. */
export interface Program {
  readonly stack: Pick<ResolvedStack, "id" | "positionOf">;
  readonly project: string;
  readonly dir: string;
  readonly inputs: ReadonlyMap<string, Value>;
}

/** Refuses a preview that shows a secret input without its mark, or that can't show where an unmarked one goes. */
export async function refuseClearSecrets(events: Pick<Events, "started" | "outputs">, program: Program): Promise<void> {
  const texts = secretTextsIn([...program.inputs.values()]);
  if (texts.length === 0) return;
  const stored: (readonly [string, Properties])[] = [
    ...events.started.flatMap(({ op, urn, new: state }) =>
      op !== "refresh" && state?.inputs ? [[`of ${addressOf(urn)}`, state.inputs] as const] : [],
    ),
    ["among its outputs", events.outputs ?? {}],
  ];
  const { reveals } = new SecretTexts(texts);
  const [exposed] = stored.flatMap(([owner, properties]) =>
    exposedPaths(properties, reveals).map((path) => `${path} ${owner}`),
  );
  const isOpen = (leaf: Value): boolean => leaf instanceof Unknown && !leaf.secret;
  if (!exposed && !stored.some(([, properties]) => someLeaf(fromEvent(properties, reveals), isOpen))) return;

  const files = await filesOf(program.dir);
  const input = readWithoutMark(program, files);
  // Pulumi's events don't say which secret a text held, so any that may be there by chance leaves room for doubt.
  if (input === undefined && (!exposed || distinctTexts(program, files).length < texts.length)) return;
  const { id, positionOf } = program.stack;
  const reading = input === undefined ? "" : ` reads the secret input "${input}" as plain text, and`;
  const outcome = exposed ? `would store a secret in clear, in ${exposed}` : "its preview can't show where that goes";
  throw failure("pulumi-clear-secret", `${id}${reading} ${outcome}`, {
    at: positionOf(input === undefined ? ["inputs"] : ["inputs", input]),
    hint: "read it with config.requireSecret: in this backend, only what the program marks is encrypted",
  });
}

/** Notes on the secret inputs that a saved state holds in clear all the same, as when a provider returns one. */
export async function clearSecretNotes(state: string, program: Program): Promise<string[]> {
  const held = new SecretTexts(secretTextsIn([...program.inputs.values()])).foundIn(state);
  if (held.length === 0) return [];
  const distinct = distinctTexts(program, await filesOf(program.dir)).filter((text) => held.includes(text));
  return [...program.inputs]
    .filter(([, value]) => secretTextsIn(value).some((text) => distinct.includes(text)))
    .map(([key]) => formatPath(["inputs", inputName(key, program)]))
    .map((name) => `its state holds ${name} in clear: mark it with additionalSecretOutputs, and change the secret`);
}

type Files = readonly { readonly path: string; readonly text: string }[];

async function filesOf(dir: string): Promise<Files> {
  const files: Files[number][] = [];
  for (const path of await listFiles(dir)) files.push({ path, text: await readFile(path, "utf8") });
  return files;
}

/** The secret texts that are too long to occur by chance, and that no name, plain input or file has anyway. */
function distinctTexts({ stack, project, inputs }: Program, files: Files): string[] {
  const values = [...inputs.values()];
  const open = [stack.id, project, ...leaves(values), ...files.map(({ text }) => text)];
  const isOpen = (secret: string): boolean => open.some((text) => typeof text === "string" && text.includes(secret));
  return secretTextsIn(values).filter((secret) => secret.length >= SHORTEST_DISTINCT && !isOpen(secret));
}

/** A secret input that the code reads by a call such as `config.require("password")`, and doesn't mark at once. */
function readWithoutMark(program: Program, files: Files): string | undefined {
  const code = files.flatMap(({ path, text }) => (CODE_FILE.test(path) ? text.replace(COMMENT_LINE, "") : []));
  const names = code
    .flatMap((text) => [...text.matchAll(CONFIG_CALL)])
    .flatMap(([, marked, kind = "", name]) => (marked || /secret/i.test(kind) ? [] : name));
  const key = [...program.inputs].find(
    ([whole, value]) => secretTextsIn(value).length > 0 && names.includes(whole.split(":")[1]),
  )?.[0];
  return key && inputName(key, program);
}

function inputName(key: string, { project }: Program): string {
  return key.replace(`${project}:`, "");
}
