import fc from "fast-check";
import { expect, test } from "vitest";
import { formatGraph } from "../../src/report/graph.ts";
import { layOut } from "../../src/report/html/layout.ts";
import { nodesOf } from "../../src/report/picture.ts";
import { fakeScreen } from "./fixtures.ts";

const stack = (id: string, dependencies: Record<string, string[]> = {}) => ({
  id,
  environment: id.split("/")[0]!,
  tool: "tofu",
  dependencies: Object.entries(dependencies).map(([id, outputs]) => ({ id, outputs })),
});
const format = (stacks, name) => formatGraph({ stacks }, name, fakeScreen().screen);

const shop = [
  stack("dev/net"),
  stack("dev/db", { "dev/net": ["vpc_id", 'a"<b>'] }),
  stack("dev/app", { "dev/db": ["host"], "dev/net": [], "shared/dns": ["zone"] }),
  stack("dev/end", { "dev/app": [] }),
];

test("the tree draws a shared subtree once, under the last dependency", async () => {
  expect(await format(shop, "tree")).toBe(`shared/dns (not selected)
└─ dev/app (tofu) ← zone (continued under dev/db)
dev/net (tofu)
├─ dev/db (tofu) ← vpc_id, a"<b>
│  └─ dev/app (tofu) ← host
│     └─ dev/end (tofu)
└─ dev/app (tofu) (continued under dev/db)
`);
});

test("every format names the outputs on an edge, as text", async () => {
  expect(await format(shop, "dot")).toContain('"dev/net" -> "dev/db" [label="vpc_id, a\\"<b>"];');
  expect(await format(shop, "mermaid")).toContain('s1 -->|"vpc_id, a#34;#60;b#62;"| s2');
  expect(await format(shop, "svg")).toContain(">a&quot;&lt;b&gt;</text>");
  expect(JSON.parse(await format(shop, "json"))).toEqual({ version: 1, stacks: shop });
});

test.each(["tree", "svg"])("the %s of a deep ladder is linear in size", async (name) => {
  const rung = (index) => (index < 2 ? {} : { [`e/s${index - 1}`]: [], [`e/s${index - 2}`]: [] });
  const text = await format(
    Array.from({ length: 2000 }, (_, index) => stack(`e/s${index}`, rung(index))),
    name,
  );
  expect(text).toContain("e/s1999");
  expect(text.length).toBeLessThan(2000 * (name === "tree" ? 200 : 1500));
});

test("in any graph, small or large, stacks lie apart and inside their environment", async () => {
  const measures = { node: { width: 100, height: 48 }, label: () => ({ width: 0, height: 0 }) };
  const entry = fc.tuple(fc.constantFrom("dev", "prod", "constructor"), fc.array(fc.nat(), { maxLength: 2 }));
  const graphs = fc.oneof(fc.array(entry, { maxLength: 12 }), fc.array(entry, { minLength: 81, maxLength: 90 }));
  const property = fc.asyncProperty(graphs, async (entries) => {
    const id = (index) => `${entries[index]![0]}/s${index}`;
    const stacks = entries.map(([, picks], index) =>
      stack(id(index), Object.fromEntries(index === 0 ? [] : picks.map((pick) => [id(pick % index), []]))),
    );
    const layout = await layOut(nodesOf({ stacks }), measures);
    const boxes = [...layout.nodes.values()];
    const overlap = (a, b) => Math.abs(a.x - b.x) < a.width && Math.abs(a.y - b.y) < a.height;
    const inside = (a, b) =>
      a.x >= b.x && a.y >= b.y && a.x + a.width <= b.x + b.width && a.y + a.height <= b.y + b.height;
    expect(boxes.filter((a) => boxes.some((b) => a !== b && overlap(a, b)))).toEqual([]);
    expect(stacks.filter((s) => !inside(layout.nodes.get(s.id), layout.environments.get(s.environment)))).toEqual([]);
    expect(JSON.stringify(layout.routes)).not.toContain("null");
  });
  await fc.assert(property, { seed: 7, numRuns: 40 });
});
