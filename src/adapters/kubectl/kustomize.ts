import { copyFile, mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { leaves, mapLeaves, markSecret, reveal, Secret, textOf, type Value, type ValueMap } from "../../core/values.ts";
import type { Job } from "../adapter.ts";
import { INPUT_MARK, parseDocuments } from "./documents.ts";
import { fill } from "./placeholders.ts";
import { runKubectl } from "./program.ts";
import { isKustomization, type Source, type SourceFile } from "./source.ts";

/** kustomize reads its own JSON as YAML, which forbids these or takes them for line breaks. */
const UNFIT_FOR_YAML = /[\u007f-\u009f\u2028\u2029\ufffe\uffff]/;

/**
 * Builds a kustomization. Inputs go in before the build, so that generators hash and encode the real values.
 * The copy that it runs on therefore holds secrets.
 */
export async function buildKustomization(source: Source, job: Job): Promise<Value[]> {
  const root = join(job.privateDir, "kustomization");
  const texts = new Map([...source.generated].map(([path, text]) => [path, textOf(text) ?? ""]));
  for (const file of source.manifests) texts.set(file.path, withInputs(file, job.inputs));
  try {
    for (const path of new Set([...source.files, ...texts.keys()])) {
      const [copy, text] = [join(root, path), texts.get(path)];
      await mkdir(dirname(copy), { recursive: true, mode: 0o700 });
      await (text === undefined ? copyFile(path, copy) : writeFile(copy, text));
    }
    const built = await runKubectl(job.runner, ["kustomize", "."], { cwd: join(root, source.dir), env: job.env });
    if (!built.ok) throw failure("kustomize-failed", `kustomize failed\n${built.message.replaceAll(root, "")}`);
    return parseDocuments(built.stdout, "kustomize's output").map(({ value }) => markInputs(value, job.inputs));
  } finally {
    await rm(root, { recursive: true, force: true });
  }
}

/** Rewrites only the scalars that name inputs, so the rest reaches kustomize byte for byte. */
function withInputs(file: SourceFile, inputs: ValueMap): string {
  if (!file.text.includes(INPUT_MARK)) return file.text;
  let text = "";
  let done = 0;
  for (const document of parseDocuments(file.text, file.name)) {
    for (const template of document.templates) {
      const { path, range, at } = template;
      const inlinePatch = isKustomization(file) && (path.at(-1) === "patch" || path[0] === "patchesStrategicMerge");
      // Blank lines above an inline patch keep its line numbers those of the file.
      const value = inlinePatch
        ? withInputs({ ...file, path: "", text: "\n".repeat(at.line) + template.text }, inputs).slice(at.line)
        : fill(template, document, inputs);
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

/** Marks don't survive kustomize, so whatever holds the text of a secret input gets one. */
function markInputs(object: Value, inputs: ValueMap): Value {
  const secrets = leaves(inputs)
    .flatMap((leaf) => (leaf instanceof Secret ? leaves(leaf.reveal()) : []))
    .flatMap((leaf) => textOf(leaf) || []);
  return mapLeaves(object, (leaf, path) => {
    const identifies = /^(apiVersion|kind|metadata\.(name|namespace|generateName))$/.test(path.join("."));
    return !identifies && secrets.some((secret) => textOf(leaf)?.includes(secret)) ? markSecret(leaf) : leaf;
  });
}
