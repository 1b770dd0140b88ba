import type { BackendPart } from "../core/backend.ts";
import { gather } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import { refuseIfApplied } from "./guards/new-state.ts";
import type { Permissions } from "./guards/permissions.ts";
import { MissingBackends } from "./missing-backends.ts";
import type { Selection } from "./select.ts";
import type { Workspace } from "./workspace.ts";

/** Creates what the backends of the selected environments lack, and returns what they lacked. */
export async function bootstrap(
  workspace: Workspace,
  { environments, stacks }: Selection,
  io: Io,
  options: Permissions & { readonly dryRun: boolean },
): Promise<BackendPart[]> {
  const missing = await MissingBackends.find(workspace, environments);
  const homeless = stacks.filter(({ environment }) => missing.lacksBucket(environment));
  await gather(homeless.map((stack) => refuseIfApplied(stack, async () => [], options)));
  const parts = missing.all();
  if (!options.dryRun) await missing.create(environments, io);
  return parts;
}
