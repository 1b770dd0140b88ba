import { copyFile, mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { leaves, mapLeaves, markSecret, reveal, Secret, textOf, type Value, type ValueMap } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, Job } from "../contract/index.ts";
import { INPUT_MARK, parseDocuments } from "../kubernetes/documents.ts";
import { runKubectl } from "../kubernetes/program.ts";
import type { StandIn } from "../kubernetes/render-twice.ts";
import { fill } from "./placeholders.ts";
import { commitsOf } from "./remote-bases.ts";
import { isKustomization, type Source, type SourceFile } from "./source.ts";

/** kustomize reads its own JSON as YAML, which forbids these or takes them for line breaks. */
const UNFIT_FOR_YAML = /[\u007f-\u009f\u2028\u2029\ufffe\uffff]/;

/**
 * Builds a kustomization. Inputs go in before the build, so that generators hash and encode the real values.
 * The copy that it runs on therefore holds secrets.
 */
export async function buildKustomization(source: Source, job: Job, standIn: StandIn): Promise<Value[]> {
  const root = join(job.work.privateDir, "kustomization");
  const texts = new Map([...source.generated].map(([path, text]) => [path, textOf(text) ?? ""]));
  for (const file of source.manifests) texts.set(file.path, withInputs(file, job.stack.inputs, standIn));
  try {
    for (const path of new Set([...source.files, ...texts.keys()])) {
      const [copy, text] = [join(root, path), texts.get(path)];
      await mkdir(dirname(copy), { recursive: true, mode: 0o700 });
      await (text === undefined ? copyFile(path, copy) : writeFile(copy, text));
    }
    const built = await runKubectl(job.work.runner, ["kustomize", "."], {
      cwd: join(root, source.dir),
      env: job.work.env,
    });
    if (!built.ok) throw failure("kustomize-failed", `kustomize failed\n${built.message.replaceAll(root, "")}`);
    return parseDocuments(built.stdout, "kustomize's output").map(({ value }) => markInputs(value, job.stack.inputs));
  } finally {
    await rm(root, { recursive: true, force: true });
  }
}

/** A missing file or a misspelt key is a mistake whatever the inputs turn out to be. */
export function mayBeForPlaceholders({ diagnostics }: Failure): boolean {
  return diagnostics.every(
    ({ code, message }) => code === "kustomize-failed" && !/no such file or directory|unknown field "/.test(message),
  );
}

/** Rewrites only the scalars that name inputs, so the rest reaches kustomize byte for byte. */
function withInputs(file: SourceFile, inputs: ValueMap, standIn: StandIn): string {
  if (!file.text.includes(INPUT_MARK)) return file.text;
  let text = "";
  let done = 0;
  for (const document of parseDocuments(file.text, file.name)) {
    for (const template of document.templates) {
      const { path, range, at } = template;
      const inlinePatch = isKustomization(file) && (path.at(-1) === "patch" || path[0] === "patchesStrategicMerge");
      // Blank lines are put before an inline patch, so that its errors have the file's line numbers.
      const value = inlinePatch
        ? withInputs({ ...file, path: "", text: "\n".repeat(at.line) + template.text }, inputs, standIn).slice(at.line)
        : fill(template, document, inputs, standIn);
      const json = stringifyJson(reveal(value));
      if (UNFIT_FOR_YAML.test(json)) {
        throw failure("bad-placeholder", "this input has a control character, which kustomize would not keep", {
          at,
          hint: "pass it through base64(), or use a folder of plain manifests",
        });
      }
      text += file.text.slice(done, range[0]) + json + (file.text[range[1] - 1] === "\n" ? "\n" : "");
      done = range[1];
    }
  }
  return text + file.text.slice(done);
}

/** kustomize drops secret marks, so this marks every value that contains the text of a secret input. */
function markInputs(object: Value, inputs: ValueMap): Value {
  const secrets = leaves(inputs)
    .flatMap((leaf) => (leaf instanceof Secret ? leaves(leaf.reveal()) : []))
    .flatMap((leaf) => textOf(leaf) || []);
  return mapLeaves(object, (leaf, path) => {
    const identifies = /^(apiVersion|kind|metadata\.(name|namespace|generateName))$/.test(path.join("."));
    return !identifies && secrets.some((secret) => textOf(leaf)?.includes(secret)) ? markSecret(leaf) : leaf;
  });
}

/** The same entry with the commit in place of its ref. */
function pinned(entry: string, commit: string): string {
  const [path, query = ""] = entry.split("?");
  const others = query.split("&").filter((parameter) => !/^(ref=|version=|$)/.test(parameter));
  return `${path}?${[`ref=${commit}`, ...others].join("&")}`;
}

/** Makes kustomize fetch the commits that this run has resolved, wherever their refs point by then. */
export async function withPinnedBases(source: Source, host: Pick<DriverHost, "sources">, env: Env): Promise<Source> {
  const commits = new Map((await commitsOf(source.remoteBases, host, env)).map(({ entry, commit }) => [entry, commit]));
  const pin = (word: string): string => {
    const commit = commits.get(word);
    return commit === undefined ? word : pinned(word, commit);
  };
  const manifests = source.manifests.map((file) =>
    commits.size > 0 && /[kK]ustomization(\.ya?ml)?$/.test(file.path)
      ? { ...file, text: file.text.replace(/[^\s"',[\]]+/g, pin) }
      : file,
  );
  return { ...source, manifests };
}
