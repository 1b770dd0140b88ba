import { Workspace, type WorkspaceOptions } from "../../src/engine/workspace.ts";
import { labEnv } from "./lab.ts";

/** A project opened in the test's own process, to call the engine with no CLI. */
export function openWorkspace(root: string, options: Partial<WorkspaceOptions> = {}): Promise<Workspace> {
  const { signal } = new AbortController();
  const signals = { interrupt: signal, kill: signal };
  return Workspace.open({ root, cwd: root, env: labEnv(), signals, access: "offline", ...options });
}
