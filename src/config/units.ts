import { relative, resolve } from "node:path";
import { failure } from "../core/diagnostics.ts";
import { textOf } from "../core/values.ts";
import { contains, statOf } from "../host/files.ts";
import type { ProjectIndex } from "./environment.ts";
import type { LoadOptions, Project } from "./model.ts";
import type { Node } from "./nodes.ts";

/** Loads the units under the folders of `terragrunt: [FOLDER…]`, and lets the project's own stacks refer to them. */
export async function loadUnits(
  list: Node | undefined,
  { root, units }: LoadOptions,
  index: ProjectIndex,
): Promise<Project | undefined> {
  if (list?.kind !== "list" || list.items.length === 0 || !units) return undefined;
  const folders = list.items.map((item) => {
    const path = (item.kind === "value" && textOf(item.value)) || "";
    const folder = resolve(root, path);
    if (contains(root, folder) && statOf(folder)?.isDirectory()) return folder;
    throw failure("missing-source", `"${path}" is not a folder of this project`, {
      at: item.at,
      hint: "name a folder below that of stackctl.yaml, which may have to move up",
    });
  });
  const project = await units(folders);
  for (const unit of project.stacks.values()) {
    const other = index.stacks.get(unit.id) ?? index.environments.get(unit.id);
    if (other) {
      throw failure("name-clash", `the unit ${unit.id} has the name of a stack or an environment`, {
        at: unit.at,
        hint: "rename the one in YAML",
      });
    }
    index.units.set(unit.id, unit);
  }
  // With one folder there is no doubt which unit a path from that folder means.
  const [only] = folders.length === 1 ? folders : [];
  for (const unit of only ? project.stacks.values() : []) {
    const short = relative(only as string, resolve(root, unit.id));
    if (!index.units.has(short)) index.units.set(short, unit);
  }
  return project;
}
