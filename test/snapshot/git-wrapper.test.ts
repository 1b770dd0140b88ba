import { delimiter, join, resolve } from "node:path";
import { execaSync } from "execa";
import { expect, it } from "vitest";
import { tree } from "./rig.ts";

it("has git answer in a copy as it does in the user's folder", async () => {
  const repo = tree({ "modules/app/main.tf": "", "modules/app/sub dir/a": "", "site/index.html": "" });
  repo.commit("first");
  repo.git("tag", "v1");
  const copy = await repo.copy();
  const wrapped = {
    ...repo.env,
    PATH: [resolve("assets/work-copy"), repo.env.PATH].join(delimiter),
    STACKCTL_COPY: copy.projectDir,
    STACKCTL_COPY_OF: repo.root,
  };
  const script = `
    git ls-files; git log -1 --format=%s -- .; git describe --tags --dirty; git status --porcelain
    git rev-parse --show-prefix --show-toplevel HEAD; git -C "sub dir" -c core.quotePath=off ls-files "$PWD/main.tf"
    git archive -o app.tar HEAD && tar tf app.tar && rm app.tar
    git init -q own && cd own && git rev-parse --show-prefix && git ls-files`;
  const ask = (cwd: string, env: object) =>
    execaSync("sh", ["-ec", script], { cwd, env: { ...env }, extendEnv: false }).stdout;

  const answer = ask(copy.dir, wrapped);
  expect(answer).toContain("main.tf\nsub dir/a\nfirst\nv1\nmodules/app/\n");
  expect(answer).toBe(ask(join(repo.root, "modules/app"), repo.env));
});
