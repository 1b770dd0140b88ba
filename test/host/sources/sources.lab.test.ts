import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import Zip from "adm-zip";
import { execa } from "execa";
import { create as createTar } from "tar";
import { describe, expect, test } from "vitest";
import { createSources } from "../../../src/host/sources/index.ts";
import { problemOf } from "../../support/backend.ts";
import { serve } from "../../support/http.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";

const read = (dir, name = "main.tf") => readFileSync(join(dir, name), "utf8");
const run = (cacheDir = join(tempDir(), "sources"), env = {}) => createSources({ cacheDir, env: labEnv(env) });

async function repository(files) {
  const dir = tempDir();
  const git = async (...args) => (await execa("git", args, { cwd: dir, env: labEnv(), extendEnv: false })).stdout;
  const commit = async (changes) => {
    writeFiles(dir, changes);
    await git("add", "--all");
    await git("commit", "--message=change");
    return git("rev-parse", "HEAD");
  };
  await git("init", "--initial-branch=main");
  return { dir, git, commit, address: `git::file://${dir}`, first: await commit(files) };
}

describe("a git source", () => {
  test("is a branch, a tag or a commit, with one folder for each commit", async () => {
    const { git, commit, address, first } = await repository({ "vpc/main.tf": "one\n" });
    await git("tag", "--annotate", "--message=v1", "v1");
    await commit({ "vpc/main.tf": "two\n" });
    await git("branch", "v1");
    const sources = run();
    const at = (ref) => sources.fetch(`${address}//vpc${ref}`);

    const old = [await at(`?ref=${first.slice(0, 8)}`), await at("?ref=v1"), await at(`?ref=${first}`)];
    const latest = [await at("?ref=refs/heads/v1"), await at("?ref=main"), await at("")];
    expect([old, latest].map((same) => new Set(same.map(({ dir }) => dir)).size)).toEqual([1, 1]);
    expect([read(old[0].dir), read(latest[0].dir)]).toEqual(["one\n", "two\n"]);
    expect(readdirSync(old[0].tree)).toEqual(["vpc"]);
    expect(read((await run().fetch(`${address}//vpc?ref=${first}`)).dir)).toBe("one\n");

    expect(await problemOf(at("?ref=mian"))).toMatchObject({ code: "source-not-found", hint: 'did you mean "main"?' });
    for (const absent of ["abcdef12", "a".repeat(40)])
      expect((await problemOf(at(`?ref=${absent}`))).code).toBe("source-not-found");
    expect((await problemOf(sources.fetch(`${address}//vcp`))).hint).toBe('did you mean "vpc"?');
  });

  test("is fetched once for a run, safely beside other runs, and again when its tag has moved", async () => {
    const { git, commit, address } = await repository({ "a/main.tf": "one", "b/main.tf": "b" });
    await git("tag", "v1");
    const cache = tempDir();
    const trace = join(tempDir(), "trace");
    const sources = run(cache, { GIT_TRACE: trace });
    const [a, b, other] = await Promise.all([
      sources.fetch(`${address}//a?ref=v1`),
      sources.fetch(`${address}//b?ref=v1`),
      run(cache).fetch(`${address}?ref=v1`),
    ]);
    expect([b.tree, other.tree, readdirSync(cache).length]).toEqual([a.tree, a.tree, 1]);
    expect(readFileSync(trace, "utf8").match(/built-in: git ls-remote/g)).toHaveLength(1);

    await commit({ "a/main.tf": "two" });
    await git("tag", "--force", "v1");
    expect(read((await sources.fetch(`${address}//a?ref=v1`)).dir)).toBe("one");
    expect(read((await run(cache).fetch(`${address}//a?ref=v1`)).dir)).toBe("two");
    expect(read(a.dir)).toBe("one");
  });

  test("brings its submodules, stays inside its checkout, and leaves the repository of a git hook alone", async () => {
    const inner = await repository({ "main.tf": "inner" });
    const outer = await repository({ "main.tf": "outer" });
    await outer.git(
      "-c",
      "protocol.file.allow=always",
      "submodule",
      "add",
      `../${inner.dir.split("/").at(-1)}`,
      "my lib",
    );
    symlinkSync("..", join(outer.dir, "up"));
    await outer.commit({});
    const sources = run(undefined, { GIT_DIR: join(inner.dir, ".git"), GIT_INDEX_FILE: join(inner.dir, ".git/index") });

    expect(readdirSync((await sources.fetch(`${outer.address}//my lib`)).dir)).toEqual(["main.tf"]);
    expect((await problemOf(sources.fetch(`${outer.address}//up`))).code).toBe("invalid-source");
    expect([await inner.git("status", "--porcelain"), await inner.git("remote")]).toEqual(["", ""]);
  });

  test("logs in with the credentials in its URL, keeps them nowhere, and never prompts", async () => {
    const { dir, git } = await repository({ "main.tf": "private" });
    await git("update-server-info");
    const allowed = ["me:s3cr@t", "t0ken:"].map((login) => `Basic ${btoa(login)}`);
    const server = await serve(({ url, headers }) => {
      if (!allowed.includes(headers.authorization)) return { status: 401, headers: { "www-authenticate": "Basic" } };
      const file = join(dir, url.split("?")[0]);
      return existsSync(file) ? { body: readFileSync(file) } : { status: 404 };
    });
    const home = writeFiles(tempDir(), { ".gitconfig": "[credential]\nhelper = store\n" });
    const as = (login, env = {}) => run(undefined, env).fetch(`git::${server.url.replace("//", `//${login}`)}/.git`);

    const { tree } = await as("me:s3cr%40t@", { HOME: home, GIT_TRACE: join(home, "trace") });
    expect([read(tree), readdirSync(tree), readdirSync(home)]).toEqual([
      "private",
      ["main.tf"],
      [".gitconfig", "trace"],
    ]);
    expect(tree + read(home, "trace")).not.toContain("s3cr");
    expect(read((await as("t0ken@")).dir)).toBe("private");
    for (const login of ["me:wr0ng@", "wr0ng@", ""]) {
      const problem = await problemOf(as(login));
      expect(problem.code).toBe("source-unavailable");
      expect(JSON.stringify(problem)).not.toContain("wr0ng");
    }
  });
});

describe("a registry or archive source", () => {
  const tarOf = (files, options = {}) =>
    createTar({ cwd: writeFiles(tempDir(), files), gzip: true, sync: true, ...options }, Object.keys(files)).read();

  function zipOf(text) {
    const zip = new Zip();
    zip.addFile("main.tf", Buffer.from(text));
    return zip.toBuffer();
  }

  test("follows the protocol to git or an archive, and gives its token to the registry alone", async () => {
    const { address } = await repository({ "top/sub/main.tf": "git" });
    const tar = tarOf({ "vpc-abc/sub/main.tf": "tar" });
    const files = await serve(() => ({ body: tar }));
    const base = "/api/org/vpc/aws";
    const at = (location) => ({ status: 204, headers: { "x-terraform-get": location } });
    const versions = ["1.0.0", "1.1.0", "2.0.0", "3.0.0", "4.0.0"].map((version) => ({ version }));
    const routes = {
      "/.well-known/terraform.json": { body: '{"modules.v1": "/api"}' },
      [`${base}/versions`]: { body: JSON.stringify({ modules: [{ versions }] }) },
      [`${base}/1.1.0/download`]: { body: JSON.stringify({ location: `${address}//top?ref=main` }) },
      [`${base}/2.0.0/download`]: at("/moved//*?archive=tar.gz"),
      [`${base}/3.0.0/download`]: at("/page"),
      [`${base}/4.0.0/download`]: at("/loop"),
      "/moved": { status: 302, headers: { location: files.url } },
      "/page?terraform-get=1": at("./vpc.zip"),
      "/loop?terraform-get=1": at("/loop"),
      "/vpc.zip": { body: zipOf("zip") },
    };
    const registry = await serve(({ url, headers }) =>
      url.startsWith("/api") && headers.authorization !== "Bearer t0ken"
        ? { status: 401 }
        : (routes[url] ?? { status: 404 }),
    );
    const host = registry.url.slice("http://".length);
    const cache = tempDir();
    const fetch = (rest, env = { TF_TOKEN_127_0_0_1: "t0ken" }) => run(cache, env).fetch(`${host}/org/vpc/aws${rest}`);

    expect(read((await fetch("//sub?version=~> 1.0")).dir)).toBe("git");
    for (const _time of [1, 2]) expect(read((await fetch("//sub?version=2.0.0")).dir)).toBe("tar");
    expect(files.calls.map(({ headers }) => headers.authorization)).toEqual([undefined]);
    const saved = JSON.stringify({ credentials: { [host]: { token: "t0ken" } } });
    const HOME = writeFiles(tempDir(), { ".terraform.d/credentials.tfrc.json": saved });
    expect(read((await fetch("?version=3.0.0", { HOME })).dir)).toBe("zip");

    expect((await problemOf(fetch("?version=4.0.0"))).message).toContain("forwards without end");
    expect((await problemOf(fetch("?version=9"))).hint).toBe("the newest is 4.0.0");
    expect((await problemOf(fetch("?version=latest"))).code).toBe("invalid-source");
    expect((await problemOf(fetch("?version=1", {}))).hint).toContain("TF_TOKEN_127_0_0_1");
  });

  test("notices a changed archive, and refuses one that is damaged, not as promised or leaves its folder", async () => {
    let body = zipOf("one");
    const { url } = await serve(() => ({ body }));
    const cache = tempDir();
    const checksum = `sha256:${createHash("sha256").update(body).digest("hex")}`;
    expect(read((await run(cache).fetch(`${url}/m.zip?checksum=${checksum}`)).dir)).toBe("one");
    body = zipOf("two");
    expect(read((await run(cache).fetch(`${url}/m.zip`)).dir)).toBe("two");
    expect((await problemOf(run(cache).fetch(`${url}/m.zip?checksum=${checksum}`))).code).toBe("source-checksum");

    const whole = tarOf({ "main.tf": "x".repeat(5000) }, { gzip: false });
    const escaping = tarOf({ "main.tf": "" }, { prefix: "..", preservePaths: true });
    for (const [name, bytes] of [
      ["m.zip", "<html>"],
      ["m.tgz", "<html>"],
      ["m.tar", whole.subarray(0, 2000)],
      ["m.tgz", escaping],
    ]) {
      body = bytes;
      const problem = await problemOf(run(cache).fetch(`${url}/${name}?signature=s3cret`));
      expect(problem.message).toContain(`the archive ${url}/${name} can't be unpacked`);
    }
    expect(readdirSync(cache)).toHaveLength(2);
  });
});
