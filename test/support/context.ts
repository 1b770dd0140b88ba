import { type Context, type ContextOptions, openContext } from "../../src/engine/model/context.ts";
import { labEnv } from "./lab.ts";

/** A project opened in the test's own process, to call the engine with no CLI. */
export function openProject(root: string, options: Partial<ContextOptions> = {}): Promise<Context> {
  const { signal } = new AbortController();
  const signals = { interrupt: signal, kill: signal };
  return openContext({ root, cwd: root, env: labEnv(), signals, access: "offline", ...options });
}
