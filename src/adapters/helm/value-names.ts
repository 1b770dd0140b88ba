import { attempt } from "../../host/expected.ts";
import { type ChartFiles, metadataOf, subchartFolders, templateTexts } from "./chart.ts";

/** A template that prints all values, walks them, or gives them another name, may read any. */
const TAKES_ALL =
  /\b(?:to\w*(?:Yaml|Json|Toml)|range(?:\s[^}]*=)?|with|keys)\s+\(?\$?\.Values\s*[-|)}]|\{\{-?\s*\$?\.Values\s*\||=\s*\$?\.Values\s*-?\}\}|\b(?:index|get)\s+\$?\.Values\s+[$.(]|\bomit\s+\$?\.Values\s/;
/** A helper that is handed all values reads each as a field of its argument. */
const HANDS_ON = /\b(?:include|template)\s+"[^}]*\.Values(?![.\w])/;
const NOT_A_FIELD = /\.Values(?![.\w])/;

/**
 * The top-level values that a chart may read, or undefined if that could be any. A chart declares none, so this errs
 * towards more: a name counts if the chart's defaults, schema, dependencies or templates mention it.
 */
export function valueNames(files: ChartFiles): ReadonlySet<string> | undefined {
  const templates = templateTexts(files);
  const own = templateTexts(new Map([...files].filter(([name]) => !name.startsWith("charts/"))));
  if (own.some((text) => TAKES_ALL.test(text))) return undefined;
  const found = (text: string, pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, name = ""]) => name);
  const schema: unknown = attempt(() => JSON.parse(`${files.get("values.schema.json")}`)?.properties);
  const { dependencies } = metadataOf(files, ".");
  return new Set([
    "global",
    ...found(`${files.get("values.yaml") ?? ""}`, /^(?:# ?)?["']?([\w.-]+)["']?:/gm),
    ...Object.keys(schema ?? {}),
    ...subchartFolders(files).map((prefix) => metadataOf(files, ".", prefix).name),
    ...dependencies.flatMap(({ name, alias, condition, tags }) => [
      alias || name,
      ...found(condition, /(?:^|,)\s*([\w-]+)/g),
      ...(tags ? ["tags"] : []),
    ]),
    ...(own.some((text) => HANDS_ON.test(text)) ? templates.flatMap((text) => found(text, /\.(\w+)/g)) : []),
    // A library chart's templates read the values of the chart that includes them.
    ...templates.flatMap((text) => found(text, /\.Values\)?\.(?:AsMap\.)?(\w+)/g)),
    ...templates
      .flatMap((text) => text.split("\n").filter((line) => NOT_A_FIELD.test(line) || line.includes(".Values.AsMap")))
      .flatMap((line) => found(line, /"([\w.-]+)"/g)),
  ]);
}
