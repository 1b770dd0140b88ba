import { indent, oneLine, plain, plural } from "../text.ts";

export interface MigrationView {
  readonly dryRun: boolean;
  readonly files: readonly { readonly path: string; readonly text: string }[];
  readonly stacks: readonly {
    readonly id: string;
    readonly unit: string;
    readonly whole: boolean;
    readonly checked: boolean;
  }[];
}

export function formatMigration({ dryRun, files, stacks }: MigrationView): string {
  const unfinished = stacks.filter(({ whole }) => !whole);
  const next = unfinished.length > 0 ? "replace each todo(), and run" : "run";
  const lines = [
    ...files.map(({ path, text }) => (dryRun ? `# ${oneLine(path)}\n${plain(text)}` : `wrote ${oneLine(path)}`)),
    ...(dryRun ? [] : [""]),
    `${stacks.length - unfinished.length} of ${plural(stacks.length, "unit")} came over whole.`,
    `${stacks.filter(({ checked }) => checked).length} of those were compared with their units, and have the same inputs, source, backend and dependencies.`,
    ...unfinished.map(({ id, unit }) => indent(`unfinished: ${id}, from ${oneLine(unit)}`)),
    dryRun ? "Nothing was written." : `Next, ${next} \`stackctl run-all plan\`: it should show no changes.`,
  ];
  return `${lines.join("\n")}\n`;
}
