import { expect, it } from "vitest";
import { StatePrint } from "../../../src/adapters/tofu/state-print.ts";

const STATE = { version: 4, terraform_version: "1.11.5", serial: 2, outputs: { pw: { value: "hunter2" } } };
const BEFORE = 'a.b (local-exec): {"serial":1} {\nvalue = {\n  "version": 4\n}\n';
const AFTER = "\nError: Failed to save state\n{";

function filtered(text: string, size: number) {
  const filter = new StatePrint();
  const pieces = Array.from({ length: Math.ceil(text.length / size) }, (_, at) =>
    text.slice(at * size, (at + 1) * size),
  );
  const passed = pieces.map((piece) => filter.push(piece)).join("") + filter.end();
  return { passed, state: filter.state?.toString() };
}

it.each([
  ["on one line", JSON.stringify(STATE)],
  ["indented", JSON.stringify(STATE, null, 2)],
  ["encrypted", '{"serial":2,"lineage":"x","encrypted_data":"hunter2"}'],
  ["cut off", JSON.stringify(STATE, null, 2).replace(/(hunter2).*/s, "$1")],
])("takes state that is %s out of the output, wherever the pieces end", (_, state) => {
  for (let size = 1; size < 300; size++) {
    const found = filtered(`${BEFORE}${state}\n${AFTER}`, size);
    expect(found.state).toBe(state);
    expect(found.passed.replace(/\(stackctl has taken.*\)/, "HERE")).toBe(`${BEFORE}HERE\n${AFTER}`);
  }
});

it("passes other output whole, and holds no finished line back", () => {
  expect(filtered(BEFORE + AFTER, 7)).toEqual({ passed: BEFORE + AFTER, state: undefined });
  expect(new StatePrint().push(BEFORE)).toBe(BEFORE);
});
