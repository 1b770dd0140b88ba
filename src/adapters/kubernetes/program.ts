import { Cancelled, Failure } from "../../core/diagnostics.ts";
import type { Runner, RunOptions } from "../../host/runner.ts";

export interface Answer {
  readonly ok: boolean;
  readonly stdout: string;
  /** kubectl's errors and warnings, masked. */
  readonly message: string;
}

/** Lines such as `E0102 15:04:05.000000 123 memcache.go:265] …`, which repeat the error below them. */
const LIBRARY_LOG = /^[EWI]\d{4} \d\d:.*\n/gm;

/** Standard output is always captured, since objects hold secrets. */
export async function runKubectl(runner: Runner, args: readonly string[], options: RunOptions): Promise<Answer> {
  // A kuberc file can give any command other defaults, such as --prune or --interactive.
  // Collecting garbage less often saves up to a third of the time of so short a process.
  const env = { GOGC: "800", ...options.env, KUBERC: "off" };
  const { exitCode, stdout, tail } = await runner.run("kubectl", args, { ...options, env, capture: true });
  if (exitCode !== 0 && runner.signal.aborted) throw new Cancelled();
  return { ok: exitCode === 0, stdout, message: tail.replace(LIBRARY_LOG, "").trim() };
}

/** The cluster could not answer just now. A wait keeps trying until its timeout. */
export class Unavailable extends Failure {}

/** The cluster isn't there, as opposed to refusing us. A dependency may be about to make it. */
export class NoCluster extends Unavailable {}

function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join("|"), "m");
}

/** Nothing listens at the address, or the address leads nowhere. */
const ABSENT = /^The connection to the server .* was refused|\bdial tcp\b/m;

const BROKEN_CONNECTION = anyOf(
  /TLS handshake timeout|i\/o timeout|context deadline exceeded|net\/http: request canceled|Client\.Timeout/,
  /connection reset by peer|broken pipe|use of closed network connection|: (unexpected )?EOF$/,
  /http2: (client connection (lost|force closed)|server sent GOAWAY)|stream error: stream ID|server closed idle connection/,
  /Unable to connect to the server: (Bad Gateway|Service Unavailable|Gateway Timeout)/,
);

const BUSY_SERVER = anyOf(
  /etcdserver: (leader changed|no leader|request timed out|too many requests|server stopped|not capable)/,
  /rpc error: code = (Unavailable|DeadlineExceeded)|storage is \(re\)initializing|apiserver is shutting down/,
  /\((ServiceUnavailable|TooManyRequests|Timeout|ServerTimeout)\)|the server has received too many requests/,
  /the server is currently unable to handle the request|the server was unable to return a response/,
  /Timeout: request did not complete|Too many requests, please try again later/,
  // An answer that is no Kubernetes status, such as a load balancer's 502.
  /an error on the server \(.*\) has prevented the request from succeeding/,
  /the object has been modified; please apply your changes|status unknown for quota|not yet ready to handle request/,
);

/** Classifies an error that may go away by itself. Undefined for any other. */
export function transientCause(message: string): "absent" | "connection" | "busy" | undefined {
  // These come from a working cluster. Any network error in them is a webhook's, or text from a manifest.
  if (isWebhookDown(message) || /denied the request|is invalid:/.test(message)) return undefined;
  if (BUSY_SERVER.test(message)) return "busy";
  if (ABSENT.test(message)) return "absent";
  return BROKEN_CONNECTION.test(message) ? "connection" : undefined;
}

export function isWebhookDown(message: string): boolean {
  return /failed calling webhook|conversion webhook for .* failed/.test(message);
}
