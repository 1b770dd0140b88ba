import type { Context } from "../model/context.ts";
import type { Stack } from "../model/stack.ts";

/** Starts the snapshot of a run, with all that these stacks name. A stack that can't be read fails later, by itself. */
export function takeSnapshot({ access, checkout, head }: Context, stacks: readonly Stack[]): Promise<void> {
  const writes = access === "write";
  return checkout.freeze((keep) =>
    Promise.allSettled([
      writes && head(),
      ...stacks.map(async ({ config, files, state }) => {
        keep(await files.restart());
        await Promise.all([config.declared(), state.access()]);
        if (writes || (await files.settings()).hooks !== undefined) await checkout.repository.commit();
        if (writes) await Promise.all([files.gitStatus(), config.revisions()]);
      }),
    ]),
  );
}
