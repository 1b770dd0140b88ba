import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inFolder } from "../../../src/state/registry.ts";
import { problemOf, storeAt } from "../../support/backend.ts";
import { labEnv, tempDir } from "../../support/lab.ts";
import { holder, times } from "../contract.ts";

const local = () => storeAt(inFolder(join(tempDir(), "stackctl.state")), labEnv());

describe("a local store", () => {
  test("creates nothing until it writes, and then is private and ignored by git", async () => {
    const store = local();
    const { dir } = store.config;
    await store.remove("a/b");
    await store.unlock("a/lock");
    expect([await store.read("a/b"), await store.list("a/"), await store.holder("a/lock")]).toEqual([
      undefined,
      [],
      undefined,
    ]);
    expect(existsSync(dir)).toBe(false);

    await store.write("a/b", "x");
    expect([".", "a", "a/b"].map((path) => statSync(join(dir, path)).mode & 0o777)).toEqual([0o700, 0o700, 0o600]);
    expect(readFileSync(join(dir, ".gitignore"), "utf8")).toBe("*\n");
    expect(readdirSync(join(dir, "a"))).toEqual(["b"]);
    expect(store.uri("a/b")).toBe("stackctl.state/a/b");
  });

  test.each(["../x", "a/../../x", "/x", "a//b", ""])("refuses the key %j", async (key) => {
    const store = local();
    for (const work of [() => store.read(key), () => store.write(key, ""), () => store.lock(key, holder())]) {
      expect((await problemOf(work())).code).toBe("invalid-state-key");
    }
  });

  test("never has two holders of a lock that changes hands quickly", async () => {
    const store = local();
    let inside = 0;
    const most = await times(6, async () => {
      let seen = 0;
      for (let taken = 0; taken < 5; ) {
        const me = holder();
        if (await store.lock("lock", me)) continue;
        seen = Math.max(seen, ++inside);
        expect(await store.holder("lock")).toEqual(me);
        inside--;
        taken++;
        await times(2, () => store.unlock("lock", me.id));
      }
      return seen;
    });
    expect(Math.max(...most)).toBe(1);
  });
});
