import { relative } from "node:path";
import pLimit from "p-limit";
import { glob } from "tinyglobby";
import type { Module } from "../adapters/adapter.ts";
import { fromPlain } from "../core/json.ts";
import { canonical } from "../core/stored-value.ts";
import { hasSecret, hasUnknown, type Value } from "../core/values.ts";
import { hashFile, newSalt, sha256, slowHash } from "../host/hashing.ts";
import type { SourceDigests } from "../state/digests.ts";
import type { Receipt } from "../state/receipt.ts";
import type { Resolved } from "./resolve.ts";
import type { Stack } from "./stack.ts";

const fewAtOnce = pLimit(32);

/** The files that count as a stack's source, and those that its settings name. Absolute. */
export async function stackFiles(
  stack: Stack,
  module?: Module,
): Promise<{ source: string[]; settings: readonly string[] }> {
  const files = await (await stack.driver()).files(module ?? (await stack.module()), await stack.sketch());
  const reads = await stack.reads();
  const ignore = ["**/.git/**", ".stackctl/**", "stackctl.state/**"];
  const cwd = stack.workspace.options.root;
  const read = reads.length > 0 ? await glob(reads, { cwd, ignore, absolute: true, dot: true }) : [];
  return { source: [...new Set([...files.source, ...read])], settings: files.settings };
}

/** The same for every stack and checkout that runs the same code. */
export async function sourceDigest(stack: Stack): Promise<string> {
  const { dir, tree } = await stack.folder();
  const { root } = stack.workspace.options;
  // `reads` of a remote source lie in the project, at no fixed distance from the download.
  const base = tree === stack.workspace.tree() ? () => dir : (path: string) => (path.startsWith(tree) ? dir : root);
  return `sha256:${await digestFiles((await stackFiles(stack)).source, base)}`;
}

/** What an approval keeps of a stack's files. */
export async function approvalDigests(stack: Stack): Promise<SourceDigests> {
  return { source: await sourceDigest(stack) };
}

/** Whether a stack's source is the one that a receipt or an approval describes, also one from an earlier release. */
export async function sourceMatches(stack: Stack, digests: SourceDigests | undefined): Promise<boolean> {
  return digests?.source === (await sourceDigest(stack));
}

/** The digests that a receipt closes with, once the apply and its hooks have written their files. */
export async function digestsAfter(_stack: Stack, before: Receipt["digests"]): Promise<Receipt["digests"]> {
  return before;
}

export async function digestsOf(stack: Stack, resolved: Resolved): Promise<Receipt["digests"]> {
  const inputs = await allInputs(stack, resolved);
  const salt = hasSecret(stack.workspace.masker.conceal(inputs)) ? newSalt() : undefined;
  return { source: await sourceDigest(stack), inputs: digestInputs(inputs, salt) };
}

/** Whether the last apply was complete, with today's source and inputs, and the state has not moved on since. */
export async function receiptMatches(stack: Stack, resolved: Resolved): Promise<boolean> {
  const receipt = await stack.state.receipt();
  if (!receipt || hasUnknown(resolved.inputs) || !(await stack.state.isAsReceipted())) return false;
  if (receipt.digests.source !== (await sourceDigest(stack))) return false;
  const salt = /^scrypt:(\w+):/.exec(receipt.digests.inputs)?.[1];
  return receipt.digests.inputs === digestInputs(await allInputs(stack, resolved), salt);
}

/** All that decides what the source does. Hooks, retries, guards and the place of its state don't. */
async function allInputs(stack: Stack, { inputs, settings, module, view }: Resolved): Promise<Value> {
  const { tool, aws } = await stack.outline();
  const { locating } = await stack.adapter();
  const files = await (await stack.driver()).files(module, { ...(await stack.sketch()), settings: settings.tool });
  return fromPlain({
    tool,
    inputs,
    settings: Object.fromEntries(Object.entries(settings.tool).filter(([key]) => !locating.includes(key))),
    env_vars: settings.envVars,
    generate: settings.generate,
    aws: { account: aws.account, region: aws.region },
    release: view.used().release,
    files: await digestFiles(files.settings, () => stack.workspace.options.root),
  });
}

function digestInputs(inputs: Value, salt: string | undefined): string {
  const text = canonical(inputs);
  return salt === undefined ? `sha256:${sha256(text)}` : `scrypt:${salt}:${slowHash(text, salt)}`;
}

async function digestFiles(paths: readonly string[], base: (path: string) => string): Promise<string> {
  const hashes = await fewAtOnce.map(paths, hashFile);
  const lines = paths.flatMap((path, index) =>
    hashes[index] ? `${relative(base(path), path)}\0${hashes[index]}` : [],
  );
  return sha256(lines.sort().join("\0"));
}
