import { unescape as percentDecode } from "node:querystring";
import { type Failure, failure } from "../../core/diagnostics.ts";

export interface GitOrigin {
  readonly kind: "git";
  /** Without credentials, which are in `login`. */
  readonly url: string;
  readonly login?: { readonly user: string; readonly password: string };
  readonly ref: string;
}

export interface RegistryOrigin {
  readonly kind: "registry";
  readonly host: string;
  /** `NAMESPACE/NAME/SYSTEM`. */
  readonly module: string;
  readonly version: string;
}

/** An archive, or a page that says where the module is. */
export interface WebOrigin {
  readonly kind: "web";
  readonly url: string;
  readonly format?: "tar" | "zip";
  readonly checksum?: string;
}

export type Origin = GitOrigin | RegistryOrigin | WebOrigin;

export interface Address {
  readonly origin: Origin;
  /** The steps from the top of the download to the module. */
  readonly subfolder: readonly string[];
}

const SCHEME = /^[a-z][a-z\d+.-]*(::|:\/\/)/i;
const SCP = /^\w[\w.-]*@\w[\w.-]*:/;
const HOSTED = /^(github\.com|gitlab\.com|bitbucket\.org)\//;
const REGISTRY = /^(?:([a-z\d.-]+(?::\d+)?)\/)?(\w[\w-]*\/\w[\w-]*\/[a-z\d]+)$/i;
/** Refuses `ext:`, which runs a command, `fd:`, which reads our files, and a host that ssh would take for an option. */
const GIT_URL =
  /^(?:(?!(?:ext|fd):)[a-z][a-z\d+.-]*(?:::[\w-]+)?:\/\/(?![-%])|(?:\w[\w.-]*@)?\w[\w.-]*:(?![:-]|\/\/)|\/)/i;
const DEFAULT_REGISTRY = "registry.opentofu.org";

/** A folder such as `modules/a/b` has the shape of a registry address, so only `?version=` tells them apart. */
export function isRemote(source: string): boolean {
  return SCHEME.test(source) || SCP.test(source) || HOSTED.test(source) || /^[^./][^?]*\?(.*&)?version=/.test(source);
}

/**
 * Whether an address, by its form, names content that never changes: a commit, one version, or a checksum. A tag may
 * look like a short commit id, which only its server can tell.
 */
export function looksPinned(origin: Origin): boolean {
  if (origin.kind === "git") return /^[\da-f]{7,40}$/i.test(origin.ref);
  return origin.kind === "web"
    ? origin.checksum !== undefined
    : /^\s*=?\s*v?\d+\.\d+\.\d+[\w.+-]*\s*$/.test(origin.version);
}

/** An address fit for a message or a record: with no credentials, and only the parameters that say what it names. */
export function shownAddress(address: string): string {
  const [location, query] = splitAt(
    address.replace(/(?<!ssh):\/\/[^/]*@/, "://").replace(/(:\/\/[^/:]*):[^/]*@/, "$1@"),
    "?",
  );
  const kept = query.split("&").filter((parameter) => /^(ref|version)=/.test(parameter));
  // A password with an unescaped slash defeats the patterns above, so everything up to the last `@` goes too.
  return location.replace(/:\/\/[^/@]*:(?!\d+\/).*@/, "://") + (kept.length > 0 ? `?${kept.join("&")}` : "");
}

export function parseAddress(address: string): Address {
  const invalid = (reason: string, hint?: string): Failure =>
    failure("invalid-source", `the source ${shownAddress(address)} ${reason}`, { hint });
  if (/\p{Cc}/u.test(address)) throw failure("invalid-source", "the source holds a control character");

  const [path, query] = splitAt(address, "?");
  const scheme = /^.*?:\/\//.exec(path)?.[0] ?? "";
  const [rest, inner] = splitAt(path.slice(scheme.length), "//");
  let location = scheme + rest;
  let subfolder = inner;
  if (HOSTED.test(location)) {
    // On GitLab a longer path is a subgroup's repository.
    const steps = location.split("/");
    const repository = steps.splice(0, location.startsWith("gitlab") ? steps.length : 3).join("/");
    location = `git::https://${repository.replace(/(\.git)?\/?$/, ".git")}`;
    subfolder = [...steps, inner].join("/");
  }
  const steps = subfolder.split("/").filter((step) => step !== "" && step !== ".");
  if (steps.includes("..")) throw invalid('leaves its download by ".."');

  // A plus sign is itself here: versions may hold one, and no ref holds a space.
  const parameters = new URLSearchParams(query.replaceAll("+", "%2B"));
  if (location.startsWith("git::") || SCP.test(location)) {
    return { origin: gitOrigin(location.replace(/^git::/, ""), parameters, invalid), subfolder: steps };
  }
  if (/^https?:\/\//.test(location) && URL.canParse(location)) {
    return { origin: webOrigin(location, query, parameters, invalid), subfolder: steps };
  }
  const [, host = DEFAULT_REGISTRY, module] = REGISTRY.exec(location.replace(/^tfr:\/\/\/?/, "")) ?? [];
  if (module === undefined) {
    throw invalid(
      "is not an address that stackctl can fetch",
      "use git::URL//FOLDER?ref=REF, NAMESPACE/NAME/SYSTEM?version=VERSION or the https address of an archive",
    );
  }
  const version = parameters.get("version");
  if (!version) throw invalid("names no version", "add ?version=1.2.3, or a constraint");
  return { origin: { kind: "registry", host: host.toLowerCase(), module, version }, subfolder: steps };
}

type Invalid = (reason: string, hint?: string) => Failure;

function gitOrigin(location: string, parameters: URLSearchParams, invalid: Invalid): GitOrigin {
  const unknown = [...parameters.keys()].find((name) => name !== "ref" && name !== "depth");
  if (unknown === "sshkey") throw invalid("holds an ssh key", "give the key to ssh-agent instead");
  if (unknown !== undefined) throw invalid("has a parameter that git does not take", "name a version with ?ref=");
  const ref = parameters.get("ref") ?? "HEAD";
  if (/^$|^[-+]|\/\/|\.\.|@\{|[\s\p{Cc}:*?[\\^~]/u.test(ref)) {
    throw invalid("has a ref that is no branch, tag or commit", "the form is git::URL//FOLDER?ref=REF");
  }
  // OpenTofu also takes `ssh://git@host:path`, which is no URL.
  const url = location.replace(HOSTED, "https://$&").replace(/^ssh:\/\/(?=[\w.-]+@[\w.-]+:(?!\d+\/))/, "");
  const web = /^https?:/i.test(url);
  if (!GIT_URL.test(url) || (web && !URL.canParse(url)) || /^(?!http)[^/]*\/\/[^/]*:[^/]*@/i.test(url)) {
    throw invalid("is not a URL for git", "use https://, ssh:// or file://, and percent-encode any password");
  }
  if (!web) return { kind: "git", url, ref };
  const parsed = new URL(url);
  const login = { user: percentDecode(parsed.username), password: percentDecode(parsed.password) };
  return { kind: "git", url: parsed.origin + parsed.pathname, ref, ...((login.user || login.password) && { login }) };
}

function webOrigin(location: string, query: string, parameters: URLSearchParams, invalid: Invalid): WebOrigin {
  const named = parameters.get("archive");
  const ending = named === null ? location : `.${named}`;
  const format = /\.zip$/.test(ending) ? "zip" : /\.(tar|tar\.gz|tgz)$/.test(ending) ? "tar" : undefined;
  if (format === undefined && (named !== null || /\.(tar\.\w+|txz|tbz2)$/.test(ending))) {
    throw invalid("is a kind of archive that stackctl can't open", "use .zip, .tar.gz or .tar");
  }
  if (location.endsWith(".git") || (format === undefined && parameters.has("ref"))) {
    throw invalid("looks like a git repository", "put git:: before it");
  }
  // The other parameters may be a signature, so they go on exactly as they came.
  const others = query.split("&").filter((parameter) => parameter && !/^(archive|checksum)=/.test(parameter));
  const url = others.length > 0 ? `${location}?${others.join("&")}` : location;
  return { kind: "web", url, format, checksum: parameters.get("checksum") ?? undefined };
}

function splitAt(text: string, mark: string): [string, string] {
  const at = text.indexOf(mark);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + mark.length)];
}
