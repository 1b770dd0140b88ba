import { readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename } from "node:path";
import which from "which";
import { attempt } from "../../../host/expected.ts";
import type { Env } from "../../../host/runner.ts";
import type { CommandPlace } from "../../contract/index.ts";
import type { Program } from "../program.ts";
import { COOKIE } from "./provider-process.ts";

export const REATTACH = "TF_REATTACH_PROVIDERS";

const TOOL_NAME = /^(tofu|terraform)(?!-provider)/;
/** Both tools are twice as large. A version manager's stand-in for them is much smaller. */
const SMALLEST_TOOL = 40 * 2 ** 20;

function isToolItself(executable: string): boolean {
  return TOOL_NAME.test(basename(realpathSync.native(executable))) && statSync(executable).size > SMALLEST_TOOL;
}

/** Whether `placeOfTool` can answer. Only Linux shows what a wrapper has added to the tool's environment. */
export function canSeeTool({ path, env }: Program): boolean {
  const found = (): string | null => which.sync(path, { path: env.PATH, nothrow: true });
  return process.platform === "linux" || attempt(() => isToolItself(found() ?? "")) === true;
}

/**
 * The folder and the environment that the running tool would give to a provider. They are read from its process, since
 * a wrapper may have added credentials or a region. `given` is what we started it with.
 */
export function placeOfTool(given: CommandPlace): CommandPlace {
  const [tool, ...others] = process.platform === "linux" ? toolsWith(given.env[REATTACH]) : [given];
  // A provider may run a script that runs the tool again, for other code. That tool inherits the way to the relay.
  if (tool === undefined || others.length > 0 || tool.env[COOKIE] !== given.env[COOKIE]) {
    throw new Error("it can't tell which process of the tool is calling");
  }
  if (tool.cwd !== given.cwd) throw new Error("a wrapper runs the tool in another folder");
  return { cwd: tool.cwd, env: { ...tool.env, [REATTACH]: undefined } };
}

function toolsWith(reattach: string | undefined): CommandPlace[] {
  const placeOf = (pid: string): CommandPlace[] => {
    const exe = `/proc/${pid}/exe`;
    if (!TOOL_NAME.test(basename(readlinkSync(exe))) || !isToolItself(exe)) return [];
    const entries = readFileSync(`/proc/${pid}/environ`, "utf8").matchAll(/([^=\0]+)=([^\0]*)/g);
    const env: Env = Object.fromEntries([...entries].map(([, name, value]) => [name, value]));
    return env[REATTACH] === reattach ? [{ cwd: readlinkSync(`/proc/${pid}/cwd`), env }] : [];
  };
  // A process may end meanwhile, or be another user's.
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && attempt(() => placeOf(name))) || []);
}
