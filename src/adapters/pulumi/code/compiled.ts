import { dirname, relative, resolve } from "node:path";
import type { FoundFiles } from "./found-files.ts";
import { mentionsIn } from "./mentions.ts";

const CODE = /\.(cs|fs|vb|java|kt|scala|groovy)$/;
const BUILT = /(^|\/)(bin|obj|target|build)\//;
const REFERENCE = /<ProjectReference\s+Include="([^"]+)"/g;
/** A build looks for these in the folders above its own. */
const SHARED_FILES = [
  ...["Directory.Build.props", "Directory.Build.targets", "Directory.Packages.props", "global.json", "nuget.config"],
  ...["pom.xml", "settings.gradle", "settings.gradle.kts", "gradle.properties"],
];

/** Reads a .NET or Java program, whose build takes in every file of its folder, and of the projects that it refers to. */
export async function readCompiled(found: FoundFiles): Promise<void> {
  const { cwd } = found.location;
  for (const folder of found.upwards(cwd)) found.count(folder, SHARED_FILES);
  const projects = new Set([cwd]);
  for (const folder of projects) {
    for (const file of await found.addFolder(folder)) {
      if (BUILT.test(relative(folder, file))) continue;
      if (CODE.test(file)) await found.take(mentionsIn(found.text(file), file));
      if (!/\.(cs|fs|vb)proj$/.test(file)) continue;
      for (const [, path = ""] of found.text(file).matchAll(REFERENCE)) {
        projects.add(dirname(resolve(dirname(file), path.replaceAll("\\", "/"))));
      }
    }
  }
}
