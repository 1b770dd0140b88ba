import { colorsFor, type Screen } from "../screen.ts";
import { formatTable } from "../table.ts";
import { oneLine, pathFrom } from "../text.ts";

const CONTENTS = [
  ["stackctl.yaml", "the project, and where its state goes"],
  ["live/stacks.yaml", "the stacks, written once"],
  ["live/dev/env.yaml", "what is particular to dev"],
  ["live/prod/env.yaml", "and to prod, which gets only what dev has run"],
  ["modules/", "what the stacks run"],
  ["stackctl.schemas/", "completion and checks for your editor"],
];

const NEXT = [
  ["stackctl plan dev", "see what would be made"],
  ["stackctl apply dev", "make it"],
  ["stackctl apply prod", "the gate opens once dev is applied"],
  ["stackctl explain prod/app inputs.replicas", "see where a value came from"],
];

/** What `init` wrote, and what to type next. */
export function formatNewProject({ project, dir }: { project: string; dir: string }, screen: Screen): string {
  const { bold, cyan, dim } = colorsFor(screen, screen.stdout);
  const row = ([name, note = ""]: readonly string[]): string[] => [`  ${cyan(name)}`, dim(note)];
  const table = (rows: readonly string[][]): string => formatTable([], rows.map(row), screen);
  const folder = oneLine(pathFrom(screen.cwd, dir)).replace(/^-/, "./-");
  const quoted = /^[\w./-]+$/.test(folder) ? folder : `'${folder.replaceAll("'", "'\\''")}'`;
  const steps = folder === "" ? NEXT : [[`cd ${quoted}`], ...NEXT];
  return `${bold(`Created the project ${project}`)}\n${table(CONTENTS)}\n${bold("Next")}\n${table(steps)}`;
}

/** How to point an editor at the schemas in a folder of the project's root. */
export function formatSchemas(folder: string): string {
  const uses = [
    ["stackctl.yaml", `${folder}/project.json`],
    ["live/stacks.yaml", `../${folder}/layer.json`],
    ["live/dev/env.yaml", `../../${folder}/environment.json`],
  ];
  const lines = uses.map(([file, schema]) => `\n${file}\n  # yaml-language-server: $schema=${schema}\n`);
  return `Wrote ${folder}/. Start each file with the path from it to its schema:\n${lines.join("")}`;
}
