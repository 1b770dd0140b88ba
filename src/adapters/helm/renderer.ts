import { join, resolve } from "node:path";
import { pause } from "../../core/abort.ts";
import { Failure, failure } from "../../core/diagnostics.ts";
import { once } from "../../core/once.ts";
import type { Value } from "../../core/values.ts";
import { isFile } from "../../host/files.ts";
import type { Env, OutputFilter } from "../../host/runner.ts";
import type { Job, WorkCopy } from "../contract/index.ts";
import { UnknownKinds } from "../kubernetes/dry-run.ts";
import { CONTEXT } from "../kubernetes/kubeconfig.ts";
import type { Manifest } from "../kubernetes/objects.ts";
import type { Answer } from "../kubernetes/program.ts";
import type { Flags } from "./arguments.ts";
import { type ChartFiles, isDefinitions, type Metadata, templateTexts, writeChart } from "./chart.ts";
import { type ChartObject, ObjectReader, type ReleaseName, splitManifest } from "./objects.ts";
import { helmFailed, runHelm } from "./program.ts";
import { parseRevision, type Revision } from "./records.ts";
import { settingsOf } from "./spec.ts";
import { mayBeOfStandIn, refusalsIn, refusedValue, type ValuesFile, valuesText, withStandIns } from "./values.ts";

/** A chart with its dependencies in place. */
export interface Chart {
  readonly dir: string;
  readonly metadata: Metadata;
  readonly files: ChartFiles;
}

export interface Rendering {
  readonly objects: readonly ChartObject[];
  /** The revision that Helm would make. Absent if it was rendered without a cluster. */
  readonly revision?: Revision;
}

/** What Helm is told of a cluster that it can't ask. */
export interface Offline {
  readonly kubeVersion: string;
  readonly apis: readonly string[];
  readonly isUpgrade: boolean;
}

export interface RenderOptions {
  readonly offline?: Offline;
  /** Renders the first revision of a new release, whatever the cluster has. */
  readonly asInstall?: boolean;
  /** Some values are made up, so the chart's schema is not asked. */
  readonly madeUp?: boolean;
  /** Keeps Helm's messages out of the log. */
  readonly silent?: boolean;
}

/** The chart itself refused to render, through `fail` or `required`. */
export class ChartRefuses extends Failure {
  constructor(
    diagnostics: Failure["diagnostics"],
    readonly reason: string,
    /** Whether the template that refused asks the cluster for anything. */
    readonly mayDependOnCluster: boolean,
  ) {
    super(diagnostics);
  }
}

/** The chart's schema refused values that are known. */
class RefusedValues extends Failure {}

const MISTAKES = [
  /parse error (at|in) \(|no template ".*" associated with|template ".*" not defined|wrong number of args for /,
  /^(failed to parse |validation: |\w+ charts are not installable)|cannot load \w+\.(yaml|lock)|error unpacking subchart/m,
];

/** Whether the chart or a file of values has a mistake that no input could mend. */
export function isMistakeInFiles({ message }: Failure): boolean {
  return MISTAKES.some((pattern) => pattern.test(message));
}

const NOTHING: OutputFilter = { push: () => "", end: () => "" };
/** The files that decide which subcharts are enabled. */
const OUTLINE = /^(charts\/[^/]+\/)*(Chart|requirements|values)\.yaml$/;

/** Runs Helm on one stack's chart and values. */
export class Renderer {
  readonly reader: ObjectReader;
  readonly valuesFiles: readonly ValuesFile[];
  #lastEnded = 0;

  constructor(
    private readonly job: Job,
    copy: WorkCopy,
    readonly chart: Chart,
    private readonly release: ReleaseName,
    private readonly env: Env,
    private readonly flags: Flags,
  ) {
    const { stack } = job;
    this.reader = new ObjectReader(stack.positionOf(["source"]));
    this.valuesFiles = (settingsOf(stack).values_files ?? []).map((name, index) => {
      const path = resolve(copy.projectDir, name);
      if (isFile(path)) return { path, name };
      throw failure("missing-file", `the values file ${name} does not exist`, {
        at: stack.positionOf(["helm", "values_files", String(index)]),
        hint: "paths are relative to the project's root",
      });
    });
  }

  readonly #templates = once(() => templateTexts(this.chart.files));

  mentions(pattern: RegExp): boolean {
    return this.#templates().some((text) => pattern.test(text));
  }

  async render(inputs: Value, { offline, asInstall, madeUp, silent }: RenderOptions = {}): Promise<Rendering> {
    const clock = /\{\{[^}]*\bnow\b/;
    // A timestamp shows as a field that varies only if the two renders fall into different seconds.
    if (this.#lastEnded > 0 && (this.mentions(clock) || clock.test(valuesText(inputs, this.chart.files)))) {
      await pause(Math.max(0, Math.ceil(this.#lastEnded / 1000) * 1000 - Date.now()), this.job.work.runner.signal);
    }
    const command = offline
      ? [
          "template",
          `--kube-version=${offline.kubeVersion}`,
          `--is-upgrade=${offline.isUpgrade}`,
          ...apiFlags(offline.apis),
        ]
      : // The plan has the server check each object, which makes Helm's download of all schemas needless.
        [
          ...(asInstall ? ["install"] : ["upgrade", "--install", "--reset-values"]),
          "--dry-run=server",
          "--disable-openapi-validation",
          ...this.#inCluster(),
        ];
    const flags = [...this.flags.render, ...(madeUp ? ["--skip-schema-validation"] : [])];
    const { ok, stdout, message } = await this.#run([...command, ...flags], inputs, {
      filter: silent ? NOTHING : undefined,
    });
    this.#lastEnded = Date.now();
    if (!ok) throw this.#problem(message);
    return offline ? { objects: this.reader.objects(splitManifest(stdout), this.release) } : this.#printed(stdout);
  }

  /** Asks the chart's schema about the known inputs, while others are not known. */
  async checkKnownValues(inputs: Value, options: RenderOptions): Promise<void> {
    if (![...this.chart.files.keys()].some((name) => name.endsWith("values.schema.json"))) return;
    await this.render(withStandIns(inputs), options).catch((thrown: unknown) => {
      if (thrown instanceof RefusedValues || !(thrown instanceof Failure)) throw thrown;
    });
  }

  /** Installs or upgrades the release, and returns what was rendered for it. */
  async upgrade(flags: readonly string[]): Promise<Required<Rendering>> {
    const command = ["upgrade", "--install", "--reset-values", "--skip-crds", ...this.#inCluster(), ...flags];
    const { ok, stdout, message } = await this.#run([...command, ...this.flags.upgrade], this.job.stack.inputs, {
      live: true,
    });
    if (ok) return this.#printed(stdout);
    throw helmFailed(`deploy the release ${this.release.name}`, message, { hint: "mend the cause, and apply again" });
  }

  /** The objects in the `crds/` folders of the chart and its enabled subcharts. */
  async definitions(inputs: Value): Promise<Manifest[]> {
    const all = settingsOf(this.job.stack).skip_crds
      ? []
      : [...this.chart.files].filter(([name]) => isDefinitions(name));
    const names = all.some(([name]) => name.startsWith("charts/"))
      ? await this.#enabled(
          all.map(([name]) => name),
          inputs,
        )
      : undefined;
    return all.flatMap(([name, content]) =>
      names?.has(name) === false ? [] : this.reader.manifests(name, content.toString()),
    );
  }

  /** Asks Helm which files of CRDs count, on a copy of the chart that has no templates, and their names for content. */
  async #enabled(names: readonly string[], inputs: Value): Promise<Set<string>> {
    // A subchart's values must be a map, and Helm passes over a condition that is one. An unknown condition then
    // shows in no field, and defers the stack.
    const known = withStandIns(inputs, {});
    const outline = [...this.chart.files]
      .filter(([name]) => OUTLINE.test(name))
      .map(
        ([name, content]) =>
          [name, name === "Chart.yaml" ? Buffer.from(`${content}`.replace(/^kubeVersion:.*/m, "")) : content] as const,
      );
    const markers = names.map((name, index) => [name, Buffer.from(`# file ${index}\n`)] as const);
    const dir = writeChart(join(this.job.work.privateDir, "outline"), [...outline, ...markers]);
    const { ok, stdout, message } = await this.#run(["template", "--include-crds"], known, {}, dir);
    if (!ok) throw this.#problem(message);
    return new Set([...stdout.matchAll(/^# file (\d+)$/gm)].flatMap(([, index]) => names[Number(index)] ?? []));
  }

  #inCluster(): string[] {
    return [`--kube-context=${CONTEXT}`, "--output=json"];
  }

  /** The values go in on standard input, so that no secret is in an argument or a file. */
  #run(
    args: readonly string[],
    inputs: Value,
    options: { filter?: OutputFilter; live?: boolean },
    dir = this.chart.dir,
  ): Promise<Answer> {
    const { name, namespace } = this.release;
    // Helm reads a list of paths from each of these flags, as a line of CSV.
    const files = this.valuesFiles.map(
      ({ path }) => `--values=${/[",]/.test(path) ? `"${path.replaceAll('"', '""')}"` : path}`,
    );
    const input = valuesText(inputs, this.chart.files);
    const all = [...args, `--namespace=${namespace}`, ...files, "--values=-", name, dir];
    return runHelm(this.job.work, all, { ...options, env: this.env, input });
  }

  #printed(json: string): Required<Rendering> {
    const revision = parseRevision(json);
    if (revision) return { revision, objects: this.reader.objects(revision.rendered, this.release) };
    throw helmFailed("print the release as JSON", "its output was something else", {
      hint: "check that `helm` is Helm 3.17 or later",
    });
  }

  #problem(message: string): Failure {
    const { stack } = this.job;
    const refusals = refusalsIn(message, this.chart.metadata.name);
    const certain = refusals.filter((one) => !mayBeOfStandIn(one, stack.inputs));
    if (certain.length > 0) return new RefusedValues(certain.map((one) => refusedValue(one, stack, this.valuesFiles)));
    const at = stack.positionOf(["source"]);
    const [, kind, version] = /no matches for kind "(.*?)" in version "(.*?)"/.exec(message) ?? [];
    if (kind !== undefined && !message.includes("current release manifest")) {
      const hint = "install its CRD first: in the chart's crds/ folder, or in a stack that this one depends on";
      return new UnknownKinds(
        failure("unknown-kind", `the cluster has no kind ${kind} in ${version}`, { at, hint }).diagnostics,
      );
    }
    if (message.includes("cannot be imported into the current release")) {
      const hint = "delete it or give it another name, or move it into this release with `-- --take-ownership`";
      return failure("not-in-release", `an object of the chart is already in the cluster\n${message}`, { at, hint });
    }
    const shown = this.valuesFiles.reduce(
      (text, { path, name }) => text.replaceAll(path, name),
      message.replaceAll(this.chart.dir, this.chart.metadata.name),
    );
    const { diagnostics } = helmFailed("render the chart", shown, { at });
    const [, template, reason] = /execution error at \([^:]*?(templates\/[^:]*):.*?\): (.*)/.exec(message) ?? [];
    if (template === undefined || reason === undefined) return new Failure(diagnostics);
    // The message names the template at the top, which may have included a helper.
    const suspects = [...this.chart.files].filter(([name]) => name.endsWith(template) || /(^|\/)_[^/]*$/.test(name));
    const refuses = (text: string): boolean =>
      text.includes(reason.slice(0, 20)) && /APIVersions\.Has|\blookup\b/.test(text);
    return new ChartRefuses(
      diagnostics,
      reason,
      suspects.some(([, content]) => refuses(`${content}`)),
    );
  }
}

/** A cluster may have more kinds than fit into one argument. */
function apiFlags(apis: readonly string[]): string[] {
  return apis.length === 0 ? [] : [`--api-versions=${apis.slice(0, 500)}`, ...apiFlags(apis.slice(500))];
}
