import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { gitlabPipeline } from "../../src/ci/gitlab.ts";
import { reachable } from "../../src/graph/graph.ts";
import { s3Root } from "../support/chain.ts";
import { project } from "../support/cli.ts";
import { tempDir } from "../support/lab.ts";
import { moto } from "../support/moto.ts";
import { shopFiles, withStackctl } from "./support.ts";

test("the jobs follow the graph, and their own scripts plan what is affected and apply it", async () => {
  const { env } = await moto();
  const dir = "$my infra";
  const repo = project({ ...shopFiles(s3Root().bucket, `${dir}/`), ".gitlab-ci.yml": "include: ci/shop.yml\n" }, env);
  const base = repo.commit();
  expect((await repo.json("ci generate gitlab", { cwd: dir })).codes).toEqual(["not-generated"]);
  await repo.ok("ci generate gitlab --out ci/shop.yml", { cwd: dir });
  repo.edit(`${dir}/live/dev/env.yaml`, "shop:2", "shop:3");
  repo.commit();

  const pipeline = parse(repo.read("ci/shop.yml"), { version: "1.1" });
  expect(pipeline["shop plan dev"].needs).toEqual(["shop select", "shop plan shared"]);
  expect(pipeline["shop apply prod"].needs).toEqual(["shop check", "shop apply shared", "shop apply dev"]);
  expect(pipeline["shop apply prod"].environment).toEqual({ name: "prod" });

  const {
    AWS_ACCESS_KEY_ID: _id,
    AWS_SECRET_ACCESS_KEY: _key,
    ...anonymous
  } = withStackctl(env) as Record<string, string>;
  const kept = tempDir();
  /** Runs a job in a new clone, with the lab's tools in place of those that it would download. */
  async function run(name: string) {
    const clone = tempDir();
    repo.git("clone", "-q", ".", clone);
    cpSync(kept, clone, { recursive: true });
    const job = pipeline[name];
    const variables = Object.entries<string>({ ...pipeline[".shop"].variables, ...job.variables });
    const script = [
      ...pipeline[job.extends].before_script.filter((line: string) => !line.includes("curl")),
      ...job.script,
    ];
    const given = { CI_PROJECT_DIR: clone, CI_MERGE_REQUEST_DIFF_BASE_SHA: base, STACKCTL_ID_TOKEN: "token" };
    const own = Object.fromEntries(variables.map(([key, value]) => [key, value.replaceAll("$$", "$")]));
    const options = { cwd: clone, env: { ...anonymous, ...given, ...own }, extendEnv: false, all: true } as const;
    const { all } = await execa("bash", ["-eo", "pipefail", "-c", script.join("\n")], options);
    const artefacts = join(clone, ".stackctl-ci");
    if (job.artifacts && existsSync(artefacts)) cpSync(artefacts, join(kept, ".stackctl-ci"), { recursive: true });
    return all;
  }

  await run("shop check");
  await run("shop select");
  expect(await run("shop plan shared")).toBe("None of these stacks is affected.");
  await run("shop plan dev");
  expect(await run("shop report")).toMatch(/`dev\/app`[\s\S]*shop:3/);
  expect(readFileSync(join(kept, ".stackctl-ci/report.html"), "utf8")).toContain("dev/app");
  await run("shop apply shared");
  const pending = await repo.ok("list --pending", { cwd: dir });
  expect(pending.stacks.map(({ id }: any) => id)).toEqual(["dev/app", "prod/app"]);
});

test("no job needs more than 50 others, and each still comes after all its dependencies", () => {
  const leaves = Array.from({ length: 120 }, (_, index) => `dev/s${index}`);
  const graph = new Map<string, string[]>([...leaves.map((id): [string, string[]] => [id, []]), ["dev/top", leaves]]);
  const wide = {
    name: "shop",
    dir: ".",
    environments: [],
    graph,
    programs: new Map(),
    variables: [],
  };
  const jobs = Object.entries<any>(gitlabPipeline(wide, { "group-by": "stack" }, ".gitlab-ci.yml"));
  const needs = new Map<string, string[]>(jobs.map(([name, job]) => [name, job.needs ?? []]));
  expect(Math.max(...[...needs.values()].map((names) => names.length))).toBe(50);
  expect([...needs.values()].flat().filter((name) => !needs.has(name))).toEqual([]);
  const before = reachable(needs, ["shop apply dev/top"]);
  expect(leaves.filter((id) => !before.has(`shop apply ${id}`))).toEqual([]);
});
