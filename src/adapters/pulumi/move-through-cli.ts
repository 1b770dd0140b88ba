import { isDeepStrictEqual } from "node:util";
import { failure } from "../../core/diagnostics.ts";
import { type Checkpoint, holdsResources, parseStored, renameCheckpoint, SERVICE } from "./checkpoint.ts";
import type { CliStack } from "./cli-stack.ts";
import type { StoredStack } from "./stored-stack.ts";

/**
 * Moves state to or from a backend that only the CLI reaches. It is safe to repeat after being cut off. `stored` is the
 * source again, where stackctl can delete it.
 */
export async function moveThroughCli(source: CliStack, target: CliStack, stored?: StoredStack): Promise<void> {
  const { paths, formerName = source.name.stack } = await source.record();
  const record = { paths, formerName: formerName === target.name.stack ? undefined : formerName };
  if (source.uri === target.uri) return target.setRecord(record);
  const original = await source.read();
  if (original === undefined || !holdsResources(original)) return;
  refuseUnmovable(original, source.uri);

  // An import encrypts each secret anew, so the states are compared in plain text.
  const renamed = ({ text }: Checkpoint): string => renameCheckpoint(text, source.name, target.name);
  const expected = latestOf(renamed(await source.readDecrypted())).resources;
  const isCopied = async (): Promise<boolean> =>
    isDeepStrictEqual(latestOf((await target.readDecrypted()).text).resources, expected);
  const present = await target.read();
  if (present && holdsResources(present) && !(await isCopied())) {
    throw failure("state-exists", `${target.uri} already holds a different state`, {
      hint: "destroy that stack first, or move to another name",
    });
  }

  // The new time shows below whether the two addresses lead to one and the same stack.
  const manifest = { ...latestOf(original.text).manifest, time: new Date().toISOString() };
  await target.setRecord(record);
  await target.write(withParts(renamed(original), { manifest }));
  const again = await source.read();
  const copied = await isCopied();
  if (copied && again?.savedAt === Date.parse(manifest.time)) return;
  if (!copied || again?.text !== original.text) {
    throw failure("state-move-failed", `the copy at ${target.uri} differs from ${source.uri}, which was kept`, {
      hint: "check that nothing else is using either stack, and run the move again",
    });
  }
  // `pulumi stack rm` would delete the stack's history too, so the old stack is only emptied.
  await (stored ? stored.remove() : source.write(withParts(original.text, { manifest, resources: [] })));
}

function refuseUnmovable({ provider, pending }: Checkpoint, uri: string): void {
  const first = (command: string): string => `put its old settings back, run \`stackctl exec ID -- pulumi ${command}\``;
  if (provider?.type === SERVICE) {
    throw failure("pulumi-unsupported-provider", `the key of ${uri} stays in the service, so no copy could be read`, {
      hint: `${first("stack change-secrets-provider passphrase")}, and then move it`,
    });
  }
  if (pending.length === 0) return;
  throw failure("pulumi-pending-create", `${uri} records an interrupted run, which Pulumi would drop from a copy`, {
    hint: `${first("refresh")}, and then move it`,
  });
}

interface Stored {
  readonly checkpoint: { readonly latest: { readonly manifest?: object; readonly resources?: readonly object[] } };
}

function latestOf(text: string): Stored["checkpoint"]["latest"] {
  return parseStored<Stored>(text).checkpoint.latest;
}

function withParts(text: string, parts: Stored["checkpoint"]["latest"]): string {
  return JSON.stringify({ ...parseStored<Stored>(text), checkpoint: { latest: { ...latestOf(text), ...parts } } });
}
