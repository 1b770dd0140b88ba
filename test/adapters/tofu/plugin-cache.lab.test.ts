import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import Zip from "adm-zip";
import { expect, it, onTestFinished } from "vitest";
import { sha256 } from "../../../src/host/hashing.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { BINARIES, tofuRig } from "./rig.ts";

const PLATFORM = `${process.platform}_${process.arch === "x64" ? "amd64" : process.arch}`;
const PACKAGE = `example.com/lab/slow/1.0.0/${PLATFORM}`;
const PROGRAM = "terraform-provider-slow_v1.0.0";

it.each(BINARIES)(
  "%s installs beside a running provider, whatever platform the lock file was made on",
  async (binary) => {
    // `init` never starts a provider, so any program that keeps running will do.
    const zip = new Zip();
    zip.addFile(PROGRAM, readFileSync("/bin/sleep"), "", 0o755);
    const archive = zip.toBuffer();
    const mirror = writeFiles(tempDir(), {
      [`example.com/lab/slow/terraform-provider-slow_1.0.0_${PLATFORM}.zip`]: archive,
    });
    const cache = join(tempDir(), "plugins");
    mkdirSync(cache);
    const settings = `plugin_cache_dir = "${cache}"\nprovider_installation {\nfilesystem_mirror { path = "${mirror}" }\n}`;
    const env = labEnv({ TF_CLI_CONFIG_FILE: join(writeFiles(tempDir(), { rc: settings }), "rc") });
    const hashes = `"h1:${Buffer.alloc(32).toString("base64")}", "zh:${sha256(archive)}"`;
    const foreign = `provider "example.com/lab/slow" {\n  version = "1.0.0"\n  hashes = [${hashes}]\n}\n`;

    /** Each call is a run of its own, in another checkout. */
    const install = async (lock: string) => {
      const main = 'terraform {\nrequired_providers { slow = { source = "example.com/lab/slow" } }\n}';
      const rig = await tofuRig({ "module/main.tf": main, "module/.terraform.lock.hcl": lock }, { env });
      const session = await rig.session({ settings: { binary } });
      return session.exec(async ({ cwd }) => ({ cwd, lock: readFileSync(join(cwd, ".terraform.lock.hcl"), "utf8") }));
    };
    const programOf = ({ cwd }: { cwd: string }) => realpathSync(join(cwd, ".terraform/providers", PACKAGE, PROGRAM));

    const first = await install(foreign);
    const running = spawn(programOf(first), ["60"], { argv0: "sleep" });
    onTestFinished(() => void running.kill());
    await once(running, "spawn");
    const others = await Promise.all([install(foreign), install(foreign)]);

    // With this platform's checksum in the lock file, the cached package is taken as it is.
    writeFiles(mirror, {
      [`example.com/lab/slow/terraform-provider-slow_1.0.0_${PLATFORM}.zip`]: "no download is needed",
    });
    const all = [first, ...others, await install(first.lock)];
    expect(all.map(programOf)).toEqual(all.map(() => join(cache, PACKAGE, PROGRAM)));
    expect([running.exitCode, readdirSync(cache)]).toEqual([null, ["example.com"]]);
  },
);
