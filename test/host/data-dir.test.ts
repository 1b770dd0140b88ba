import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test, vi } from "vitest";
import { DataDir } from "../../src/host/data-dir.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

test("the folder is private and ignores itself; a work folder stays and a private one goes", () => {
  const root = tempDir();
  const claim = new DataDir(root).claim("dev/net");
  writeFileSync(join(claim.privateDir, "secret"), "");
  claim.release();
  expect([existsSync(claim.workDir), existsSync(claim.privateDir)]).toEqual([true, false]);
  expect(statSync(join(root, ".stackctl")).mode & 0o777).toBe(0o700);
  expect(readFileSync(join(root, ".stackctl/.gitignore"), "utf8")).toBe("*\n");
  expect(new DataDir(root).claim("dev/net").workDir).toBe(claim.workDir);
});

test("folders that another process is in are left alone, and swept once it has ended", async () => {
  const other = execa("sleep", ["600"], { reject: false });
  const root = writeFiles(tempDir(), {
    [`.stackctl/claims/dev.net@${other.pid}`]: "",
    ".stackctl/private/dev.net/secret": "",
  });
  const data = new DataDir(root);
  expect(data.claim("dev/net").workDir).toBe(join(root, ".stackctl/work/dev.net~2"));
  data.close();
  expect(existsSync(join(root, ".stackctl/private/dev.net/secret"))).toBe(true);
  other.kill();
  await other;
  data.close();
  expect(existsSync(join(root, ".stackctl/private/dev.net"))).toBe(false);
});

test("a tool at work in a stack's spare folder counts, until it is a zombie that nobody collects", async () => {
  const parent = execa("sh", ["-c", "sleep 600 & echo $!; exec sleep 600"], { reject: false });
  onTestFinished(() => void parent.kill());
  const pid = Number(String((await once(parent.stdout, "data"))[0]));
  const data = new DataDir(writeFiles(tempDir(), { [`.stackctl/claims/dev.net~2@${pid}`]: "" }));
  const claimed = ["dev/net", "dev/ne", "dev/net/db"].map((id) => data.isClaimed(id));
  process.kill(pid);
  expect(claimed).toEqual([true, false, false]);
  if (process.platform !== "linux") parent.kill();
  await vi.waitUntil(() => !data.isClaimed("dev/net"), { timeout: 60_000 });
});
