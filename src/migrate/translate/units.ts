import type { FoundUnit } from "../../terragrunt/discover.ts";
import { UnitIndex } from "../../terragrunt/unit-index.ts";
import { Gap } from "../symbolic/term.ts";
import { symbolicReading } from "../terragrunt/functions.ts";
import type { MigratedRepository } from "../terragrunt/repository.ts";
import type { Download } from "../terragrunt/source.ts";
import { type Module, readModule } from "./module.ts";
import { type Draft, translateUnit } from "./stack.ts";
import { Unit } from "./unit.ts";
import { readWorkFolder, type WorkFolder } from "./work-folder.ts";

/** Translates the folders that hold a `terragrunt.hcl`, as far as they are units. */
export async function translateUnits(
  repository: MigratedRepository,
  found: readonly FoundUnit[],
  download: Download,
): Promise<Draft[]> {
  const index = new UnitIndex(repository, found, symbolicReading(repository));
  const units: Unit[] = [];
  for (const unit of found) if (await index.isUnit(unit)) units.push(await Unit.read(repository, unit));

  // Every module comes first, because a unit may take all of another's outputs as its inputs.
  const read = new Map<string, { folder: WorkFolder; module: Module }>();
  for (const unit of units) {
    if (unit.settings instanceof Gap) continue;
    const folder = await readWorkFolder(unit, unit.settings, download);
    read.set(unit.dir, { folder, module: readModule(unit, folder) });
  }
  const outputsOf = (dir: string): ReadonlySet<string> | undefined => {
    const module = read.get(dir)?.module;
    return module?.complete ? module.outputs : undefined;
  };

  return units.map((unit): Draft => {
    const { settings } = unit;
    if (settings instanceof Gap) return { unit, settings: { source: settings }, after: [] };
    const { folder, module } = read.get(unit.dir) as { folder: WorkFolder; module: Module };
    return (
      unit.part(unit.at, () => translateUnit(unit, settings, folder, module, outputsOf)) ?? {
        unit,
        settings: { source: folder.source },
        after: [],
      }
    );
  });
}
