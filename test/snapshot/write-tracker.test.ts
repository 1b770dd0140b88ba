import { readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, it } from "vitest";
import { read, tree } from "./rig.ts";

/** Longer than the slack that is allowed for the kernel's clock. */
const aMoment = () => setTimeout(30);

it("takes in what a hook writes, and not what was edited before it or checked out during it", async () => {
  const repo = tree({
    "modules/app/main.tf": "main",
    "modules/app/db/db.tf": "db",
    "modules/app/notes": "then",
    "built/deep/a.js": "a",
  });
  repo.commit();
  repo.git("checkout", "-qb", "wip");
  repo.write({ "modules/app/main.tf": "wip", "modules/app/wip/new.tf": "" });
  rmSync(join(repo.root, "modules/app/db"), { recursive: true });
  repo.commit();
  repo.git("checkout", "-q", "main");

  const run = await repo.run({});
  repo.write({ "modules/app/notes": "edited" });
  await aMoment();
  await run.checkout.during({ stack: "dev/app", writer: "hook" }, async () => {
    repo.git("checkout", "-q", "wip");
    repo.write({ "modules/app/generated.tf": "hook" });
    renameSync(join(repo.root, "built"), join(repo.root, "modules/app/dist"));
  });
  const { dir } = await run.copy();
  expect(readdirSync(dir).sort()).toEqual(["db", "dist", "generated.tf", "main.tf", "notes"]);
  expect(["main.tf", "db/db.tf", "notes", "dist/deep/a.js"].map((name) => read(dir, name))).toEqual([
    "main",
    "db",
    "then",
    "a",
  ]);
});

it("takes in a named file that a dependency wrote through a link, and no edit made while it ran", async () => {
  const repo = tree({ "modules/app/main.tf": "then", "out/.keep": "", "site/index.html": "then" });
  const stack = { named: ["out/hosts", "site"], dependencies: ["dev/net"] };
  const run = await repo.run(stack);
  await run.checkout.during({ stack: "dev/net", writer: "tool" }, async () =>
    repo.write({
      "out/hosts": "hosts",
      "modules/app/main.tf": "now",
      "modules/app/new.tf": "",
      "site/index.html": "now",
      "site/draft": "",
    }),
  );
  const { projectDir } = await run.copy();
  const paths = ["out/hosts", "modules/app/main.tf", "modules/app/new.tf", "site/index.html", "site/draft"];
  expect(paths.map((path) => read(projectDir, path))).toEqual(["hosts", "then", undefined, "then", undefined]);
});

it("takes an edit of a module during a smoke test, or during an unrelated hook, for a person's", async () => {
  const repo = tree({ "modules/app/main.tf": "then", "config/hosts": "then" });
  const run = await repo.run({ named: ["config/hosts"], dependencies: ["dev/net"] });
  const during = (stack: string, late: boolean, text: string) =>
    run.checkout.during({ stack, writer: "hook", late }, async () =>
      repo.write({ "modules/app/main.tf": text, "config/hosts": text }),
    );
  const seen = async () => {
    const { projectDir } = await run.copy();
    await aMoment();
    return [read(projectDir, "modules/app/main.tf"), read(projectDir, "config/hosts")];
  };
  await during("prod/other", false, "unrelated");
  expect(await seen()).toEqual(["then", "then"]);
  await during("dev/net", true, "after net");
  expect(await seen()).toEqual(["then", "after net"]);
  await during("dev/app", false, "own");
  expect(await seen()).toEqual(["own", "own"]);
});
