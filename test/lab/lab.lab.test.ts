import { execa } from "execa";
import { expect, test } from "vitest";
import { freePort, listening, startServer } from "../../lab/server.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { moto } from "../support/moto.ts";

test.each(["tofu", "terraform"])("%s finds providers in the lab's mirror", async (tool) => {
  const cwd = writeFiles(tempDir(), { "main.tf": 'resource "random_id" "a" { byte_length = 1 }' });
  const { stdout } = await execa(tool, ["init", "-no-color"], { cwd, env: labEnv(), extendEnv: false });
  expect(stdout).toContain("Installed hashicorp/random");
});

test("callers share one moto", async () => {
  const [first, second] = await Promise.all([moto(), moto()]);
  expect(second.env.AWS_ENDPOINT_URL).toBe(first.endpoint);
  expect((await fetch(`${first.endpoint}/moto-api/data.json`)).status).toBe(200);
});

test("a server that exits early is reported with its log", async () => {
  const args = ["-c", "echo port taken; sleep 1"];
  const starting = startServer({ command: "sh", args, env: labEnv(), ready: async () => false });
  await expect(starting).rejects.toThrow("sh exited before it was ready:\nport taken");
});

test("a server ends when the process that started it is killed", async () => {
  const port = await freePort();
  const script = `
    import { listening, startServer } from "./lab/server.ts";
    const args = ["-e", "net.createServer().listen(${port}, '127.0.0.1')"];
    await startServer({ command: process.execPath, args, env: {}, ready: () => listening(${port}) });
    process.kill(process.pid, "SIGKILL");`;
  const parent = await execa("node", ["--import", "tsx", "--input-type=module", "-e", script], { reject: false });
  expect(parent.signal).toBe("SIGKILL");
  await expect.poll(() => listening(port), { timeout: 60_000 }).toBe(false);
});
