import { once } from "node:events";
import { createServer } from "node:http";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { packageFile } from "../../src/host/package.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";

// The built CLI, because the proxy's library is loaded differently in the bundle.
test("AWS is reached through HTTPS_PROXY, unless NO_PROXY names it", async () => {
  const tunnels = [];
  const proxy = createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const cwd = writeFiles(tempDir(), {
    "stackctl.yaml": "version: 1\nproject: p\nstate: {bucket: state, lock: s3, endpoint: 'https://127.0.0.1:1'}",
    "live/dev/env.yaml": "stacks: {a: {source: modules/a}}",
    "modules/a/main.tf": "",
  });
  const bootstrap = (extra) => {
    const env = labEnv({ HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`, ...extra });
    return execa("node", [packageFile("bin/run.js"), "bootstrap", "--yes"], {
      cwd,
      env,
      extendEnv: false,
      reject: false,
      all: true,
    });
  };

  expect((await bootstrap({ NO_PROXY: "127.0.0.1" })).all).toContain("ECONNREFUSED");
  expect(tunnels).toEqual([]);
  expect((await bootstrap({ NO_PROXY: undefined })).all).toContain("HTTP 407");
  expect(new Set(tunnels)).toEqual(new Set(["127.0.0.1:1"]));
});
