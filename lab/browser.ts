import { type Browser, chromium } from "playwright-core";
import which from "which";
import type { Environment } from "./environment.ts";

const DISABLED = ["background-networking", "component-update", "sync", "quic", "gpu"];

/** Starts the `chromium` on PATH, with its own network traffic turned off. */
export async function launchBrowser(env: Environment): Promise<Browser> {
  const executablePath = await which("chromium", { path: env.PATH });
  const args = [...DISABLED.map((name) => `--disable-${name}`), "--no-first-run"];
  return chromium.launch({ executablePath, env, args });
}
