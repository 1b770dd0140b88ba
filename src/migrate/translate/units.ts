import { dirname } from "node:path";
import type { Diagnostic } from "../../core/diagnostics.ts";
import { contains } from "../../host/files.ts";
import { Gap } from "../hcl/term.ts";
import type { Found } from "../terragrunt/discover.ts";
import type { Repository } from "../terragrunt/repository.ts";
import type { Download } from "../terragrunt/source.ts";
import { type Module, readModule } from "./module.ts";
import { type Draft, translateUnit } from "./stack.ts";
import { Unit } from "./unit.ts";
import { CODE_FILE, readWorkFolder, type WorkFolder } from "./work-folder.ts";

/** Translates the folders that hold a `terragrunt.hcl`, as far as they are units. */
export async function translateUnits(
  repository: Repository,
  found: readonly Found[],
  download: Download,
): Promise<{ drafts: Draft[]; diagnostics: Diagnostic[] }> {
  const all = found.map(({ dir, gap }) => new Unit(repository, dir, gap));
  const included = new Set(
    all.flatMap(({ config }) => (config instanceof Gap ? [] : config.includes().map((include) => include.config.file))),
  );
  const diagnostics: Diagnostic[] = [];
  const units = all.filter((unit) => {
    const { config, dir } = unit;
    if (config instanceof Gap || repository.list(dir).some((name) => CODE_FILE.test(name))) return true;
    if (included.has(config.file)) return false;
    if (config.attribute("terraform", "source")) return true;
    const generatesAll =
      config.body.blocks.some(({ type }) => type === "generate") &&
      !found.some((other) => contains(dir, dirname(other.dir)));
    if (!generatesAll)
      unit.note("this file is left out: it has no source, and its folder has no code", unit.at, "left-out");
    diagnostics.push(...unit.notes);
    return generatesAll;
  });

  // Every module comes first, because a unit may take all of another's outputs as its inputs.
  const read = new Map<string, { folder: WorkFolder; module: Module }>();
  for (const unit of units) {
    if (unit.config instanceof Gap) continue;
    const folder = await readWorkFolder(unit, unit.config, download);
    read.set(unit.dir, { folder, module: readModule(unit, folder) });
  }
  const outputsOf = (dir: string): ReadonlySet<string> | undefined => {
    const module = read.get(dir)?.module;
    return module?.complete ? module.outputs : undefined;
  };

  const drafts = units.map((unit): Draft => {
    const { config } = unit;
    if (config instanceof Gap) return { unit, settings: { source: config }, after: [] };
    const { folder, module } = read.get(unit.dir) as { folder: WorkFolder; module: Module };
    return (
      unit.part(unit.at, () => translateUnit(unit, config, folder, module, outputsOf)) ?? {
        unit,
        settings: { source: folder.source },
        after: [],
      }
    );
  });
  return { drafts, diagnostics };
}
