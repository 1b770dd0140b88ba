import { createHash, scryptSync } from "node:crypto";
import { readFile } from "node:fs/promises";
import { relative } from "node:path";
import { canonical } from "../../core/stored-value.ts";
import { hasSecret, isMap, type Value, type ValueMap } from "../../core/values.ts";
import { keepText } from "./variables.ts";
import type { PlaybookInputs, WorkFolder } from "./work-folder.ts";

/**
 * What an apply ran with, so that `drift` can run the same again after the stack's inputs have moved on. Files and
 * secrets are not kept: they count through a digest.
 */
export async function recordOf(folder: WorkFolder, given: PlaybookInputs, asFirstRelease = false): Promise<ValueMap> {
  const { copy, job } = folder;
  const { private_key: _key, verify_idempotent: _verify, destroy_playbook: _destroy, ...settings } = given.settings;
  const files = (await folder.files(settings))[asFirstRelease ? "firstRelease" : "current"];
  const rest = canonical([
    await digestFiles(files.source, copy.dir),
    await digestFiles(files.settings, copy.projectDir),
    job.stack.module.generated,
    part(given.inputs, "secret"),
    part(settings, "secret"),
  ]);
  return {
    inputs: keepText(part(given.inputs, "plain")),
    settings: keepText(part(settings, "plain")),
    digest: scryptSync(rest, job.stack.project, 16).toString("hex"),
  };
}

/** What the last apply ran with, unless files or secrets have changed since. */
export async function replay(folder: WorkFolder, record: Value | undefined): Promise<PlaybookInputs | undefined> {
  if (!isMap(record) || !isMap(record.inputs) || !isMap(record.settings)) return undefined;
  const { inputs, settings } = folder.job.stack;
  const key = settings.private_key;
  const given = {
    inputs: { ...record.inputs, ...part(inputs, "secret") },
    settings: { ...record.settings, ...part(settings, "secret"), ...(key === undefined ? {} : { private_key: key }) },
  };
  if (record.settings.playbook !== settings.playbook) return undefined;
  for (const asFirstRelease of [false, true]) {
    if ((await recordOf(folder, given, asFirstRelease)).digest === record.digest) return given;
  }
  return undefined;
}

/** The digest is the same in every checkout. State and approvals store it, so its recipe must not change. */
export async function digestFiles(files: readonly string[], base: string): Promise<string> {
  const hash = createHash("sha256");
  for (const file of files) {
    const content = await readFile(file);
    hash.update(`${relative(base, file)}\0${content.length}\0`).update(content);
  }
  return hash.digest("hex");
}

function part(map: ValueMap, which: "secret" | "plain"): ValueMap {
  return Object.fromEntries(Object.entries(map).filter(([, value]) => hasSecret(value) === (which === "secret")));
}
