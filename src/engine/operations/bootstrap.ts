import type { BackendPart } from "../../core/backend.ts";
import { gather } from "../../core/diagnostics.ts";
import type { Io } from "../../core/events.ts";
import type { Permissions } from "../guards/facts.ts";
import { MissingBackends } from "../model/missing-backends.ts";
import { guardState } from "../run/guard-state.ts";
import type { Selection } from "../select/select.ts";

/** Creates what the backends of the selected environments lack, and returns what they lacked. */
export async function bootstrap(
  { context, environments, stacks }: Selection,
  io: Io,
  { permissions, dryRun }: { readonly permissions: Permissions; readonly dryRun: boolean },
): Promise<BackendPart[]> {
  const missing = await MissingBackends.find(context, environments);
  const withoutBucket = stacks.filter(({ environment }) => missing.lacksBucket(environment));
  const orphans = async (): Promise<[]> => [];
  await gather(withoutBucket.map((stack) => guardState("missingBackend", { stack, orphans, permissions })));
  const parts = missing.all();
  if (!dryRun) await missing.create(environments, io);
  return parts;
}
