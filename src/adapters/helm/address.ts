import validRange from "semver/ranges/valid.js";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { shownAddress } from "../../host/sources/address.ts";
import { isLoopback } from "../../host/sources/download.ts";

/** A chart in a registry or a repository. */
export interface ChartAddress {
  /** An `oci://` or `https://` address, or `@NAME` for a repository that the user has added. */
  readonly repository: string;
  /** In a registry, it may end in `@sha256:…`. */
  readonly name: string;
  /** One version, or a range. Empty beside a digest. */
  readonly version: string;
}

const OCI = /^(oci:\/\/.+)\/([^/]+)$/;
const IN_REPOSITORY = /^(https?:\/\/.+?)\/\/([^/]+)$/;
const DIGEST = /@sha256:[\da-f]{64}$/;

/** Undefined for a source that names no chart, such as a git repository or an archive. */
export function parseChartAddress(source: string): ChartAddress | undefined {
  const [location = "", query = ""] = source.split(/\?(.*)/s);
  const invalid = (reason: string, hint: string): Failure =>
    failure("invalid-source", `the source ${shownAddress(source)} ${reason}`, { hint });
  const isOci = location.startsWith("oci://");
  const isOther = /\.(git|zip|tar|tgz|tar\.gz)(\/\/|$)/.test(location) || /(^|&)(ref|archive|checksum)=/.test(query);
  if (!isOci && (isOther || !/^https?:\/\//.test(location))) return undefined;

  const [, repository, name] = (isOci ? OCI : IN_REPOSITORY).exec(location) ?? [];
  if (repository === undefined || name === undefined || !URL.canParse(repository) || /[\s\p{Cc}]/u.test(location)) {
    const form = isOci ? "oci://HOST/PATH/CHART?version=VERSION" : "https://HOST/PATH//CHART?version=VERSION";
    throw invalid("names no chart", `the form is ${form}`);
  }
  const url = new URL(repository);
  if (url.username !== "" || url.password !== "") {
    throw invalid("holds a login", `log in with \`helm ${isOci ? "registry login" : "repo add"}\` instead`);
  }
  if (url.protocol === "http:" && !isLoopback(url)) throw invalid("is not an https address", "use https://");

  // A plus sign is itself here, as in 1.2.3+build.
  const parameters = new URLSearchParams(query.replaceAll("+", "%2B"));
  const version = parameters.get("version") ?? "";
  if ([...parameters.keys()].some((key) => key !== "version")) {
    throw invalid("has a parameter that a chart does not take", "only ?version= is read");
  }
  if (!(isOci && DIGEST.test(name))) {
    if (!/^\w[\w.-]*$/.test(name)) throw invalid("has a chart name that is not valid", "the version goes in ?version=");
    if (version === "") throw invalid("names no version", "add ?version=1.2.3, or a range such as ~1.2");
  }
  if (validRange(asRange(version), { loose: true }) === null) {
    throw invalid("has a version that is not valid", "write one such as 1.2.3, or a range such as ~1.2");
  }
  return { repository, name, version };
}

/** Whether it always names the same chart. */
export function isPinned({ name, version }: ChartAddress): boolean {
  return DIGEST.test(name) || /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(version);
}

export function shownChart({ repository, name, version }: ChartAddress): string {
  return shownAddress(
    `${repository}${repository.startsWith("oci:") ? "/" : "//"}${name}${version && `?version=${version}`}`,
  );
}

/** Helm joins conditions with commas too, which the semver library doesn't take. */
export function asRange(constraint: string): string {
  return constraint.replaceAll(",", " ");
}
