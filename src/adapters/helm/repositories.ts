import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { cached, once } from "../../core/once.ts";
import { attempt } from "../../host/expected.ts";
import { exitCodeOf } from "../../host/process-runner.ts";
import type { Env } from "../../host/runner.ts";
import { Cache } from "../../host/sources/cache.ts";
import { isLoopback } from "../../host/sources/download.ts";
import type { Fetched } from "../../host/sources/index.ts";
import type { DriverHost } from "../contract/index.ts";
import type { Answer } from "../kubernetes/program.ts";
import { type ChartAddress, isPinned, shownChart } from "./address.ts";
import { metadataOf, readChart } from "./chart.ts";
import { errorIn, helmEnv } from "./program.ts";
import { HELM } from "./spec.ts";

const TIMEOUT_MS = 600_000;
const repositoryList = z.array(z.object({ name: z.string(), url: z.string() }));

/** Downloads charts with the user's own `helm`, and so with the user's logins. Each is looked up once in a run. */
export class Repositories {
  readonly #cache: Cache;
  readonly #pulled = new Map<string, Promise<Fetched>>();

  constructor(private readonly host: Pick<DriverHost, "cacheDir" | "env">) {
    this.#cache = new Cache(join(host.cacheDir, "charts"));
  }

  get dir(): string {
    return this.#cache.dir;
  }

  /** The chart, unpacked. One exact version is downloaded only once. */
  pull(address: ChartAddress): Promise<Fetched> {
    return cached(this.#pulled, JSON.stringify(address), () => this.#pull(address));
  }

  async #pull(wanted: ChartAddress): Promise<Fetched> {
    const address = await this.#withUrl(wanted);
    const keyOf = (version: string): string => `chart ${shownChart({ ...address, version })}`;
    let revision: string | undefined;
    const tree =
      (isPinned(address) && this.#cache.find(keyOf(address.version))) ||
      (await this.#cache.add(async (draft) => {
        await this.#download(address, draft);
        const dir = await onlyFolderIn(draft);
        // Helm applied these rules when it packed the chart. In a folder they would now apply to its subcharts too.
        await rm(join(dir, ".helmignore"), { force: true });
        if (!isPinned(address)) revision = metadataOf(await readChart(dir), shownChart(address)).version;
        return keyOf(revision ?? address.version);
      }));
    return { tree, dir: await onlyFolderIn(tree), revision };
  }

  async #withUrl(address: ChartAddress): Promise<ChartAddress> {
    const [, alias] = /^(?:@|alias:)(.*)/.exec(address.repository) ?? [];
    const url =
      alias === undefined ? address.repository : (await this.#added()).find(({ name }) => name === alias)?.url;
    if (url !== undefined) return { ...address, repository: url.replace(/\/$/, "") };
    throw failure("source-not-found", `helm has no repository "${alias}", from which a chart wants ${address.name}`, {
      hint: `run \`helm repo add ${alias} URL\`, or write the address in Chart.yaml`,
    });
  }

  async #download(address: ChartAddress, draft: string): Promise<void> {
    const { repository, name, version } = address;
    const flags = ["--untar", `--untardir=${draft}`, ...(version ? [`--version=${version}`] : [])];
    // The user's own indexes stay as they are, and an old one can't hide a new version.
    const scratch = join(draft, ".indexes");
    await mkdir(scratch);
    const helm = (...args: string[]): Promise<Answer> => this.#helm(args, { HELM_REPOSITORY_CACHE: scratch });

    let answer: Answer;
    if (repository.startsWith("oci://")) {
      answer = await helm("pull", `${repository}/${name}`, ...flags);
      if (answer.message.includes("HTTP response to HTTPS client") && isLoopback(new URL(repository))) {
        answer = await helm("pull", `${repository}/${name}`, ...flags, "--plain-http");
      }
    } else {
      // Helm uses a repository's login and certificates only where the chart is asked for by the repository's name.
      const added = (await this.#added()).find(({ url }) => url.replace(/\/$/, "") === repository);
      answer = await (added
        ? helm("repo", "update", "--", added.name)
        : helm("pull", `--repo=${repository}`, ...flags, "--", name));
      if (added && answer.ok) answer = await helm("pull", ...flags, "--", `${added.name}/${name}`);
    }
    await rm(scratch, { recursive: true });
    if (answer.ok) return;

    const message = `helm could not download ${shownChart(address)}\n${answer.message}`;
    if (/\b40[13]\b|unauthorized|denied|credential not found/i.test(answer.message)) {
      const login = repository.startsWith("oci:") ? `registry login ${new URL(repository).host}` : "repo add";
      throw failure("source-denied", message, { hint: `check the address, and log in with \`helm ${login}\`` });
    }
    const isAbsent = /not found|no chart (name|version) found|could not locate a version/i.test(answer.message);
    throw failure(isAbsent ? "source-not-found" : "source-unavailable", message, {
      hint: isAbsent ? "check the chart's name and version" : "check the address and the network",
    });
  }

  /** The repositories of `helm repo add`. Helm 3 fails where there is none. */
  readonly #added = once(async (): Promise<z.infer<typeof repositoryList>> => {
    const { stdout } = await this.#helm(["repo", "list", "-o", "json"]);
    return attempt(() => repositoryList.parse(JSON.parse(stdout))) ?? [];
  });

  async #helm(args: readonly string[], more: Env = {}): Promise<Answer> {
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    const env = helmEnv({ ...this.host.env, ...more });
    const options = {
      cwd: this.dir,
      env,
      extendEnv: false,
      stdin: "ignore",
      reject: false,
      timeout: TIMEOUT_MS,
    } as const;
    const result = await execa("helm", args, options);
    const { stdout, stderr, timedOut } = result;
    // `repo update` tells why it failed on standard output, and Helm 3 exits with 0 all the same.
    const [unreached] = /Unable to get an update.*\n.*/.exec(stdout ?? "") ?? [];
    const ok = exitCodeOf("helm", result, [HELM]) === 0 && unreached === undefined;
    return { ok, stdout, message: timedOut ? "it took more than 10 minutes" : (unreached ?? errorIn(stderr)) };
  }
}

/** Helm may leave an empty folder with the archive's name beside the chart. */
async function onlyFolderIn(tree: string): Promise<string> {
  for (const name of await readdir(tree)) {
    if ((await readdir(join(tree, name))).includes("Chart.yaml")) return join(tree, name);
  }
  throw failure("source-unavailable", "what helm downloaded holds no chart");
}
