import { setTimeout as sleep } from "node:timers/promises";
import { DataDir } from "../../src/host/data-dir.ts";
import { type Answer, type Call, forward, type Reply, s3Error } from "./http.ts";
import { followHints, hintedCommands, ID, isTofu, type Ordeal, until } from "./ordeal.ts";

interface Means {
  /** Lets the request take effect. */
  send(): Promise<Reply>;
  refuse(status: number, code: string): Reply;
  kill(): void;
}

/** What happens to a request, and how many later ones fare the same: its repeats, so that no retry helps, or all. */
export const FAULTS = {
  denied: { lasts: "repeats", answer: ({ refuse }) => refuse(403, "AccessDenied") },
  failed: { lasts: "repeats", answer: ({ refuse }) => refuse(500, "InternalError") },
  cut: { lasts: "repeats", answer: () => "cut" },
  "cut after it took effect": { lasts: "repeats", answer: ({ send }) => send().then(() => "cut") },
  "answered too late": { lasts: "once", answer: async ({ send }) => sleep(11_000, await send()) },
  "denied with all that follows": { lasts: "all", answer: ({ refuse }) => refuse(403, "AccessDenied") },
  "followed by kill -9": { lasts: "once", answer: ({ send, kill }) => send().finally(kill) },
} satisfies Record<string, { lasts: "once" | "repeats" | "all"; answer(means: Means): Answer | Promise<Answer> }>;

export interface Fault {
  readonly request: string;
  readonly kind: keyof typeof FAULTS;
}

/** A request, with no name in it that differs between runs. */
function describe(call: Call, bucket: string): string {
  const operation = String(call.headers["x-amz-target"] ?? "").split(".")[1];
  const what = operation
    ? `${operation} ${/"LockID":\{"S":"([^"]+)/.exec(String(call.body))?.[1] ?? ""}`
    : `${call.method} ${decodeURIComponent(call.url).replace(/[?&]x-id=\w+/, "")}`;
  const general = what.replaceAll(bucket, "BUCKET").replace(/\d{8}T\d+Z-\w+/, "TIME");
  return `${isTofu(call) ? "tofu" : "stackctl"} ${general.trim()}`;
}

function refusal(call: Call, status: number, code: string): Reply {
  if (!call.headers["x-amz-target"]) return s3Error(status, code);
  return { status, headers: { "content-type": "application/x-amz-json-1.0" }, body: `{"__type":"${code}Exception"}` };
}

/** Runs a command with a fault, or with none. Gives the requests that it made, numbered, and what it said. */
export async function runWith(trial: Ordeal, command: string[], fault?: Fault) {
  const { cli, proxy, backend, endpoint } = trial;
  const requests: string[] = [];
  const counts = new Map<string, number>();
  let struck: string | undefined;
  const run = cli.run([...command, "--json"]);
  proxy.meddle = (call) => {
    const name = describe(call, backend.bucket);
    counts.set(name, (counts.get(name) ?? 0) + 1);
    requests.push(`${name} #${counts.get(name)}`);
    if (!fault) return undefined;
    const { lasts, answer } = FAULTS[fault.kind];
    const again = struck !== undefined && (lasts === "all" || (lasts === "repeats" && name === struck));
    if (!again && requests.at(-1) !== fault.request) return undefined;
    struck ??= name;
    return answer({
      send: () => forward(call, endpoint),
      refuse: (status, code) => refusal(call, status, code),
      kill: () => void run.kill("SIGKILL"),
    });
  };
  const { stdout, all, exitCode, signal } = await run;
  // A tool outlives a killed stackctl, and `unlock` would only say to wait for it.
  await until(() => !new DataDir(cli.root).isClaimed(ID));
  proxy.meddle = undefined;
  if (fault && !struck) throw new Error(`the request was never made:\n${requests.join("\n")}`);
  return { requests, text: all, exitCode, diagnostics: signal ? [] : JSON.parse(stdout).diagnostics };
}

/** Does as a user would: runs the commands that the hints name, and then the same command again, until all is well. */
export async function recover(trial: Ordeal, command: string[], first: Awaited<ReturnType<typeof runWith>>) {
  let story = first.text;
  for (let last = first, round = 0; ; round++) {
    const puzzling = last.diagnostics.some(({ code }: { code: string }) => code === "internal-error");
    if (!puzzling && last.exitCode === 0 && hintedCommands(last.diagnostics).length === 0) return story;
    if (puzzling || round === 4) throw new Error(`following the messages led nowhere:\n${story}`);
    story += `\n${await followHints(trial.cli, last.diagnostics)}`;
    last = await runWith(trial, command);
    story += `\n${last.text}`;
  }
}
