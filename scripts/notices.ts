import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;

/** The licences of the packages that these files belong to. Packages with the same text share one copy of it. */
export function licenceNotices(files: readonly string[]): string {
  const folders = new Set(files.flatMap((file) => PACKAGE_FOLDER.exec(file.replaceAll("\\", "/")) ?? []));
  const holders = new Map<string, Set<string>>();
  for (const folder of [...folders].sort()) {
    const read = (name: string): string => readFileSync(join(folder, name), "utf8").trim();
    const { name, version, license } = JSON.parse(read("package.json"));
    const texts = readdirSync(folder).filter((file) => NOTICE_FILE.test(file));
    const text = texts.map(read).join("\n\n") || `Licensed under ${license}. The package holds no licence file.`;
    holders.set(text, (holders.get(text) ?? new Set<string>()).add(`${name} ${version} (${license})`));
  }
  const sections = Array.from(holders, ([text, packages]) => `${[...packages].join("\n")}\n\n${text}\n`);
  return ["stackctl's build holds the packages below, under these licences.\n", ...sections].join(
    `\n${"-".repeat(80)}\n\n`,
  );
}
