import { lstatSync } from "node:fs";
import { mkdir, realpath, rename, rm, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { isMap as isYamlMap, parseDocument } from "yaml";
import { failure } from "../../core/diagnostics.ts";
import { toPlain } from "../../core/json.ts";
import { field, isMap, mapLeaves, textOf, type Value, type ValueMap } from "../../core/values.ts";
import { contains, readIfThere } from "../../host/files.ts";
import type { Job } from "../adapter.ts";
import { configOf, type PulumiProject, readPulumiFile, wholeKey } from "./project.ts";
import { hasCiphertext, providerFields } from "./secrets-provider.ts";
import { nearestFolder } from "./source-files.ts";

/** A stack's config in a work copy. */
export interface StackConfig {
  readonly project: PulumiProject;
  readonly stack: string;
  /** The private file that has the inputs laid over the user's own. */
  readonly merged: string;
  readonly inputs: ReadonlyMap<string, Value>;
}

/**
 * Lets `use` run with the merged config where Pulumi looks when it is given no `--config-file`. What the command
 * changes there goes into the user's own file, without the inputs.
 */
export async function withMergedConfig<T>(
  config: StackConfig,
  job: Pick<Job, "workDir" | "privateDir" | "positionOf">,
  use: () => Promise<T>,
): Promise<T> {
  const file = config.project.stackFile(config.stack);
  if (!contains(await realpath(job.workDir), await realpath(nearestFolder(dirname(file))))) {
    throw failure("pulumi-bad-file", "stackConfigDir in Pulumi.yaml leads out of the stack's work copy", {
      hint: "make it a relative path to a folder that exists",
    });
  }
  const before = readPulumiFile(config.merged) ?? {};
  const aside = lstatSync(file, { throwIfNoEntry: false }) && join(job.privateDir, "pulumi-stack-file");
  await mkdir(dirname(file), { recursive: true });
  if (aside) await rename(file, aside);
  await symlink(config.merged, file);
  let result: T;
  let after: ValueMap;
  try {
    result = await use();
    after = readPulumiFile(file) ?? before;
  } finally {
    await rm(file, { force: true });
    if (aside) await rename(aside, file);
  }

  const changed = changedKeys(config.project, before, after);
  const rekeyed = Object.keys(providerFields()).some((name) => field(before, name) !== field(after, name));
  const own = changed.filter((key) => !config.inputs.has(key));
  if (own.length > 0 || rekeyed) await keepChanges(file, config.project, own, after);
  // A new key changes the text of every secret.
  const input = rekeyed ? undefined : changed.find((key) => config.inputs.has(key));
  if (input === undefined) return result;
  throw failure("pulumi-config-is-input", `the change to ${input} was not kept, as the stack's inputs set that key`, {
    at: job.positionOf(["inputs", input.replace(`${config.project.name}:`, "")]),
    hint: "change the input instead",
  });
}

/** Pulumi may quote a number as it saves a file. */
function changedKeys(project: PulumiProject, before: ValueMap, after: ValueMap): string[] {
  const [old, next] = [configOf(project, before), configOf(project, after)];
  const asText = (value: Value | undefined): Value => mapLeaves(value ?? null, (leaf) => textOf(leaf) ?? null);
  const keys = [...new Set([...old.keys(), ...next.keys()])];
  return keys.filter((key) => !isDeepStrictEqual(asText(old.get(key)), asText(next.get(key))));
}

/** Edits the file in place, which keeps its comments. */
async function keepChanges(file: string, project: PulumiProject, keys: string[], after: ValueMap): Promise<void> {
  const own = readPulumiFile(file) ?? {};
  const document = parseDocument(readIfThere(file)?.toString() ?? "", { intAsBigInt: !file.endsWith(".json") });
  const values = configOf(project, after);
  const spelt = field(own, "config");
  if (keys.length > 0 && !isYamlMap(document.get("config"))) document.set("config", document.createNode({}));
  for (const key of keys) {
    const name = Object.keys(isMap(spelt) ? spelt : {}).find((one) => wholeKey(project.name, one) === key) ?? key;
    const value = values.get(key);
    if (value === undefined) document.deleteIn(["config", name]);
    else document.setIn(["config", name], document.createNode(toPlain(value)));
  }
  // State records the provider, so the file needs it only for secrets of its own.
  const fields = Object.keys(providerFields());
  const namesProvider =
    keys.some((key) => hasCiphertext(values.get(key) ?? null)) || fields.some((name) => name in own);
  if (keys.length === 0 && !namesProvider) return;
  for (const name of namesProvider ? fields : []) {
    if (field(after, name) === undefined) document.delete(name);
    else document.set(name, textOf(field(after, name)));
  }
  const text = file.endsWith(".json")
    ? `${JSON.stringify(document, undefined, 2)}\n`
    : document.toString({ lineWidth: 0 });
  await writeFileAtomic(file, text);
}

/** After a `state move`, a stack would run without the config that the file of its former name holds. */
export function refuseLeftConfig(
  { project, stack, inputs }: StackConfig,
  former: string | undefined,
  id: string,
): void {
  if (former === undefined || readIfThere(project.stackFile(stack)) !== undefined) return;
  const [from, to] = [project.stackFile(former), project.stackFile(stack)];
  const lost = [...configOf(project, readPulumiFile(from) ?? {}).keys()].filter((key) => !inputs.has(key));
  if (lost.length === 0) return;
  throw failure(
    "pulumi-config-left",
    `${id} was moved, and its config is still in ${basename(from)}: ${lost.join(", ")}`,
    {
      hint: `rename that file to ${basename(to)}, or make an empty one to do without it`,
    },
  );
}
