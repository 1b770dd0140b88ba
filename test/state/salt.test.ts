import { join } from "node:path";
import { expect, test } from "vitest";
import { Ledger } from "../../src/state/ledger.ts";
import { openStore } from "../../src/state/registry.ts";
import { sharedSalt } from "../../src/state/salt.ts";
import { callerIn } from "../support/backend.ts";
import { labEnv, tempDir } from "../support/lab.ts";

test("runs that race share one salt, which another store of the same project name can't foretell", async () => {
  const saltIn = (dir: string) =>
    sharedSalt(
      new Ledger(openStore({ kind: "local", dir: join(dir, "stackctl.state") }, callerIn(labEnv()), labEnv()), "shop"),
    );
  const dir = tempDir();
  const [first, second, elsewhere] = await Promise.all([saltIn(dir), saltIn(dir), saltIn(tempDir())]);
  expect([second, await saltIn(dir)]).toEqual([first, first]);
  expect(elsewhere).not.toBe(first);
});
