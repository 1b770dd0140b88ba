import { expect, test } from "vitest";
import { diffLines } from "../../../src/adapters/kubernetes/diff.ts";
import { paintDiff } from "../../../src/report/spans.ts";

test("an unchanged list item is not painted as a removal", () => {
  const painted: string[] = [];
  const lines = diffLines({ args: ["kept", "old"] }, { args: ["kept", "new"] });
  paintDiff(lines.join("\n"), (action, line) => String(painted.push(`${action} ${line.split(" ").at(-1)}`)));
  expect(painted).toEqual(["delete old", "create new"]);
});
