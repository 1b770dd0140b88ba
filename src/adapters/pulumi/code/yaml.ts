import { join } from "node:path";
import { field, isList, isMap, type Value, type ValueMap } from "../../../core/values.ts";
import { type PulumiProject, readPulumiFile } from "../project.ts";
import type { FoundFiles } from "./found-files.ts";
import type { Mention, Use } from "./mentions.ts";
import { ANY, literal, STACK_NAME, setting } from "./patterns.ts";

const USES = new Map<string, Use>([
  ["fn::filearchive", "archive"],
  ["fn::fileasset", "read"],
  ["fn::readfile", "read"],
  ["context", "context"],
]);

/** Reads a program in Pulumi YAML, which stands in `Main.yaml` or in the project's own file. */
export async function readYaml(found: FoundFiles, project: PulumiProject): Promise<void> {
  const { dir, cwd } = found.location;
  const main = join(cwd, "Main.yaml");
  found.load(main);
  const program = readPulumiFile(main) ?? project.content;
  const variables = field(program, "variables");
  const builtIn = new Map([
    ["pulumi.cwd", cwd],
    ["pulumi.rootDirectory", dir],
    ["pulumi.stack", setting(STACK_NAME)],
  ]);

  const patternOf = (value: Value | undefined, within: readonly string[]): string => {
    const joined = isMap(value) ? (field(value, "fn::join") ?? field(value, "Fn::Join")) : undefined;
    if (isList(joined) && isList(joined[1])) {
      return joined[1].map((item) => patternOf(item, within)).join(patternOf(joined[0], within));
    }
    if (typeof value !== "string") return ANY;
    return literal(value).replace(/\$\{([^}]*)\}/g, (_, name: string) => {
      const variable = isMap(variables) && !within.includes(name) ? field(variables, name) : undefined;
      if (variable === undefined) return builtIn.get(name) ?? setting(name);
      return patternOf(variable, [...within, name]);
    });
  };
  const mentionsOf = (value: Value, use: Use): Mention[] => {
    const pattern = patternOf(value, []);
    if (pattern !== ANY) return pattern.startsWith(ANY) ? [] : [{ use, pattern }];
    if (isList(value)) return value.flatMap((item) => mentionsOf(item, "mention"));
    const entries = Object.entries(isMap(value) ? value : ({} as ValueMap));
    return entries.flatMap(([key, item]) => mentionsOf(item, USES.get(key.toLowerCase()) ?? "mention"));
  };

  await found.take(mentionsOf([field(program, "resources") ?? null, field(program, "outputs") ?? null], "mention"));
  // A variable that holds a path counts where it is used, which may be as the base of a longer one.
  const others = Object.entries(isMap(variables) ? variables : {}).filter(([, value]) => patternOf(value, []) === ANY);
  await found.take(mentionsOf(Object.fromEntries(others), "mention"));
}
