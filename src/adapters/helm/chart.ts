import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import picomatch from "picomatch";
import { parse, YAMLError } from "yaml";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { textOf, type ValueMap } from "../../core/values.ts";
import { readIfThere } from "../../host/files.ts";
import { sha256 } from "../../host/hashing.ts";
import { listFiles } from "../source-files.ts";

/** The files that Helm loads as a chart, by their paths in it. The archives of subcharts are unpacked. */
export type ChartFiles = ReadonlyMap<string, Buffer>;

const PACKED_SUBCHART = /^(charts\/[^/]+\/)*charts\/[^/_.][^/]*\.tgz$/;

export async function readChart(dir: string, generated: ValueMap = {}): Promise<ChartFiles> {
  const isIgnored = ignoreRules(readIfThere(join(dir, ".helmignore"))?.toString() ?? "");
  const names = (await listFiles(dir)).map((path) => relative(dir, path));
  const files = new Map<string, Buffer>();
  const add = async (name: string, content: Buffer): Promise<void> => {
    if (!PACKED_SUBCHART.test(name)) return void files.set(name, withoutByteOrderMark(content));
    for (const [inner, bytes] of await unpack(content, name)) await add(`${name.slice(0, -4)}/${inner}`, bytes);
  };
  for (const name of names) if (!isIgnored(name)) await add(name, readFileSync(join(dir, name)));
  for (const [name, text] of Object.entries(generated)) files.set(name, Buffer.from(textOf(text) ?? ""));
  files.delete(".helmignore");
  return files;
}

function withoutByteOrderMark(content: Buffer): Buffer {
  return content.toString("utf8", 0, 3) === "\ufeff" ? content.subarray(3) : content;
}

/** Follows Helm, in which `!pattern` ignores everything that does not match. */
function ignoreRules(text: string): (file: string) => boolean {
  const lines = text.split("\n").map((line) => line.trim());
  const rules = [...lines.filter((line) => /^[^#]/.test(line)), "templates/.?*"].map((line) => {
    const pattern = line.replace(/^!|\/$/g, "");
    const options = { dot: true, nobrace: true, noextglob: true, nonegate: true };
    const matches = picomatch(pattern.replace(/^\//, "") || "/", options);
    return (path: string, isFolder: boolean): boolean =>
      ((isFolder || !line.endsWith("/")) && matches(pattern.includes("/") ? path : basename(path))) !==
      line.startsWith("!");
  });
  const isIgnored = (path: string, isFolder = false): boolean =>
    path !== "." && (rules.some((rule) => rule(path, isFolder)) || isIgnored(dirname(path), true));
  return (file) => isIgnored(file);
}

/** The files of an archive, without its top folder. */
async function unpack(archive: Buffer, name: string): Promise<[string, Buffer][]> {
  const { Parser } = await import("tar");
  const files: Promise<[string, Buffer]>[] = [];
  const parser = new Parser({
    strict: true,
    filter: (path, entry) => "type" in entry && entry.type === "File" && !path.split("/").includes(".."),
    onReadEntry: (entry) =>
      void files.push(entry.concat().then((bytes) => [entry.path.replace(/^[^/]*\//, ""), bytes])),
  });
  const ended = once(parser, "end");
  parser.on("error", () => undefined).end(archive);
  await ended.catch((thrown: Error) => {
    throw failure("bad-chart", `${name} is not a chart's archive: ${thrown.message}`, { hint: "delete it" });
  });
  return Promise.all(files);
}

/** Replaces a folder with one that holds these files. */
export function writeChart(dir: string, files: Iterable<readonly [string, Buffer]>): string {
  rmSync(dir, { recursive: true, force: true });
  for (const [name, content] of files) {
    mkdirSync(dirname(join(dir, name)), { recursive: true, mode: 0o700 });
    writeFileSync(join(dir, name), content, { mode: 0o600 });
  }
  return dir;
}

const text = z.string().catch("");
const dependency = z.object({
  name: z.string().min(1),
  version: text,
  repository: text,
  alias: text,
  condition: text,
  tags: z.unknown().optional(),
});
/** Read without types, an empty key is empty text. */
const dependencies = z.preprocess(
  (list) => (list === "" || list === "null" ? undefined : list),
  z.array(dependency).default([]),
);
const listing = z.object({ dependencies });
const metadata = listing.extend({ name: z.string().min(1), version: z.string().min(1) });

export type Dependency = z.infer<typeof dependency>;
export type Metadata = z.infer<typeof metadata>;

/** `folder` is for messages. Charts of API version 1 list their dependencies in a file of their own. */
export function metadataOf(files: ChartFiles, folder: string, prefix = ""): Metadata {
  const chart = readYaml(metadata, files, folder, `${prefix}Chart.yaml`);
  if (chart === undefined) {
    throw failure("empty-module", `${folder} has no Chart.yaml`, { hint: "a helm stack's source is a chart's folder" });
  }
  return { ...chart, ...readYaml(listing, files, folder, `${prefix}requirements.yaml`) };
}

export function lockOf(files: ChartFiles, folder: string): readonly Dependency[] | undefined {
  return (readYaml(listing, files, folder, "Chart.lock") ?? readYaml(listing, files, folder, "requirements.lock"))
    ?.dependencies;
}

function readYaml<T>(schema: z.ZodType<T>, files: ChartFiles, folder: string, name: string): T | undefined {
  const content = files.get(name)?.toString();
  if (content === undefined) return undefined;
  const file = join(folder, name);
  try {
    // Without types, the version 1.10 stays what it is.
    return schema.parse(
      parse(content, { schema: "failsafe", uniqueKeys: false, merge: true, logLevel: "error" }) ?? {},
    );
  } catch (thrown) {
    if (thrown instanceof YAMLError) {
      const { line = 1, col: column = 1 } = thrown.linePos?.[0] ?? {};
      throw failure("bad-chart", `this is not valid YAML: ${thrown.message.split(" at line")[0]}`, {
        at: { file, line, column },
      });
    }
    const key = thrown instanceof z.ZodError ? thrown.issues[0]?.path.join(".") : undefined;
    throw failure("bad-chart", key ? `${file} lacks a valid ${key}` : `${file} can't be read`, {
      hint: "`helm lint` says more",
    });
  }
}

/** The folders of a chart's own subcharts, each with a slash at its end. */
export function subchartFolders(files: ChartFiles): string[] {
  return [...files.keys()].flatMap((name) => /^(charts\/[^/_.][^/]*\/)Chart\.yaml$/.exec(name)?.[1] ?? []);
}

/** The texts in which a template may stand. Values and other files count, since `tpl` renders them. */
export function templateTexts(files: ChartFiles): string[] {
  const mayBeRendered = (name: string): boolean =>
    !/^(charts\/[^/]+\/)*(crds\/|README|CHANGELOG|ci\/|tests\/)/.test(name);
  return [...files].flatMap(([name, content]) =>
    mayBeRendered(name) && content.includes("{{") ? content.toString() : [],
  );
}

export function isDefinitions(name: string): boolean {
  return /^(charts\/[^/]+\/)*crds\/.*\.(ya?ml|json)$/i.test(name);
}

/** The files of `crds/` count apart, because a change to them needs no upgrade. */
export function digestsOf(files: ChartFiles): { chart: string; crds: string } {
  const digest = (wanted: boolean): string => {
    const some = [...files].filter(([name]) => isDefinitions(name) === wanted);
    // A subchart's folder is named after its archive in one checkout, and after its version in another.
    const lines = some.map(([name, content]) => `${name.replace(/^charts\/[^/]+/, "charts")} ${sha256(content)}`);
    return sha256(lines.sort().join("\n"));
  };
  return { chart: digest(false), crds: digest(true) };
}
