import fc from "fast-check";
import { expect, test } from "vitest";
import { stringifyJson } from "../../src/core/json.ts";
import { Numeral, reveal, textOf, Unknown } from "../../src/core/values.ts";
import { errorsOf, HEAD, inputsOf, load, outputsFrom, shown } from "./project.ts";

test("a stack is defaults, its templates and its own entry, each merged down the layers", async () => {
  const { stack, project } = await load({
    "live/s.yaml": `
defaults: {source: m, inputs: {a: d, b: d, c: d, e: d, gone: d, list: [d], map: {d: 1}, nil: d}}
templates:
  base: {inputs: {b: base, c: base, e: base, list: !append [base]}}
  web: {extends: base, inputs: {c: web, e: web}}
stacks:
  app: {extends: web, inputs: {e: own, gone: !unset , map: !replace {own: 1}, nil: null}}
  old:
  fresh: {extends: web}
`,
    "live/dev/env.yaml": `
defaults: {inputs: {a: dev, b: dev}}
stacks:
  app: {inputs: {list: !append "\${['dev']}", map: {dev: 1}}}
  old: !unset
  fresh: !replace {inputs: {map: 1}}
`,
  });
  expect([...project.stacks.keys()]).toEqual(["dev/app", "dev/fresh"]);
  expect(await inputsOf(stack("app"))).toEqual({
    a: "dev",
    b: "base",
    c: "web",
    e: "own",
    list: ["d", "base", "dev"],
    map: { own: 1, dev: 1 },
    nil: null,
  });
  expect(await inputsOf(stack("fresh"))).toMatchObject({ b: "dev", c: "d", map: 1 });
});

test("a missing template and a loop of templates are errors", async () => {
  const { stack } = await load({
    "live/s.yaml":
      "templates:\n  one: {extends: two}\n  two: {extends: one}\nstacks:\n  a: {extends: one}\n  b: {extends: tow}",
  });
  expect(await errorsOf(stack("a").outline())).toEqual([
    "template-cycle live/s.yaml:3:18 these templates extend each other: one → two → one",
  ]);
  expect(await errorsOf(stack("b").outline())).toEqual([
    'unknown-template live/s.yaml:6:16 dev has no template "tow" [did you mean "two"?]',
  ]);
});

test("maps from expressions merge, also unknown and secret ones", async () => {
  const { stack } = await load(
    {
      "live/s.yaml": `
vars: {common: {tags: {v: 1}, size: s}}
defaults: {source: m, inputs: {tags: {d: 1}, never: "\${1 / 0}"}}
stacks:
  a: {inputs: "\${vars.common}"}
  b: {inputs: {tags: "\${outputs.a.tags}"}}
  c: {inputs: "\${outputs.a}"}
  d: {inputs: "\${sops('s')}"}
`,
      "live/dev/env.yaml": `stacks:\n${[..."abcd"].map((name) => `  ${name}: {inputs: {never: 1}}\n`).join("")}`,
    },
    { secrets: { s: { pw: "hunter2" } } },
  );
  const unknown = new Unknown(["dev/a"]);
  const later = "(known after apply)";
  expect(await inputsOf(stack("a"))).toEqual({ tags: { d: 1, v: 1 }, size: "s", never: 1 });
  expect(await inputsOf(stack("b"), { "dev/a": { tags: { o: unknown } } })).toEqual({
    tags: { d: 1, o: later },
    never: 1,
  });
  expect(await inputsOf(stack("b"), { "dev/a": unknown })).toEqual({ tags: later, never: 1 });
  expect(await inputsOf(stack("c"), { "dev/a": unknown })).toEqual({ tags: later, never: 1, "*": later });
  const declared = await stack("c")
    .view(outputsFrom({ "dev/a": unknown }))
    .inputs(new Set(["x", "never"]));
  expect(shown(declared)).toEqual({ x: later, never: 1 });
  expect(await inputsOf(stack("d"))).toEqual({ tags: { d: 1 }, pw: "(secret)", never: 1 });
});

test("any pile of layers merges as the plain rules say, written out or through an expression", async () => {
  const key = fc.constantFrom("a", "b", "__proto__", "constructor");
  const { node } = fc.letrec<any>((tie) => ({
    node: fc.oneof(
      { maxDepth: 3 },
      fc.record({
        value: fc.constantFrom(null, 1, "x", false, [1], [], [{ a: 1 }]),
        tag: fc.constantFrom("", "!replace"),
        computed: fc.boolean(),
      }),
      fc.constantFrom(
        { tag: "!unset" },
        { tag: "!append", value: [2] },
        { tag: "!append", value: [3], computed: true },
      ),
      {
        weight: 4,
        arbitrary: fc.record({
          entries: fc.uniqueArray(fc.tuple(key, tie("node")), { selector: ([name]) => name, maxLength: 3 }),
          tag: fc.constantFrom("", "", "", "!replace"),
          computed: fc.boolean(),
        }),
      },
    ),
  }));
  const tagged = (item) => item.entries?.some(([, child]) => child.tag || tagged(child));
  const json = (item) =>
    item.entries ? `{${item.entries.map(([name, child]) => `"${name}":${json(child)}`)}}` : JSON.stringify(item.value);
  const write = (item) => {
    if (item.tag === "!unset") return "!unset ";
    if (item.computed && !tagged(item)) return `${item.tag} '\${${json(item)}}'`;
    return `${item.tag} ${item.entries ? `{${item.entries.map(([name, child]) => `${name}: ${write(child)}`).join(", ")}}` : json(item)}`;
  };
  const CLASH = "append to what is no list";
  const over = (lower, item) => {
    if (item.tag === "!unset") return undefined;
    if (item.tag === "!append") return Array.isArray(lower ?? []) ? [...(lower ?? []), ...item.value] : CLASH;
    if (!item.entries) return item.value;
    const merged = new Map(lower instanceof Map && !item.tag ? lower : []);
    for (const [name, child] of item.entries) merged.set(name, over(merged.get(name), child));
    return merged;
  };
  const plain = (value) =>
    value instanceof Map
      ? Object.fromEntries(
          [...value].filter(([, item]) => item !== undefined).map(([name, item]) => [name, plain(item)]),
        )
      : value;

  const piles: any[] = fc.sample(fc.tuple(node, node, node), { seed: 4, numRuns: 200 });
  const layer = (level) =>
    `stacks:\n${piles.map((pile, index) => `  s${index}: {source: m, inputs: {v: ${write(pile[level])}}}\n`).join("")}`;
  const { stack } = await load({
    "stackctl.yaml": HEAD + layer(0),
    "live/s.yaml": layer(1),
    "live/dev/env.yaml": layer(2),
  });
  for (const [index, pile] of piles.entries()) {
    const expected = plain(pile.reduce(over, undefined));
    const result = inputsOf(stack(`s${index}`));
    if (JSON.stringify([expected]).includes(CLASH)) expect((await errorsOf(result))[0]).toMatch(/each side of !append/);
    else
      expect(Object.entries(await result), pile.map(write).join(" < ")).toEqual(
        expected === undefined ? [] : [["v", expected]],
      );
  }
  expect(Object.keys(Object.prototype)).toEqual([]);
});

test("values arrive as typed", async () => {
  const { stack } = await load({
    "live/s.yaml": `
vars: {account: 012345678901}
stacks:
  a:
    source: m
    aws: {account: "\${vars.account}"}
    env_vars: {V: 1.10, DEBUG: true, GONE: null}
    tofu: {state_key: 007, var_files: [1e3]}
    inputs: {account: 012345678901, v: 1.10, big: 9007199254740993, nil: null, no: no, empty: "", hex: 0x1F, half: +.5, s: !!str 1,
      date: 2024-01-01, text: "id-\${vars.account}", iam: "$\${aws:username}", 010: key, again: "\${'$' + '{vars.account}'}"}
`,
  });
  const view = stack("a").view(outputsFrom());
  const inputs = await view.inputs(undefined);
  expect(stringifyJson(inputs)).toBe(
    '{"account":12345678901,"v":1.10,"big":9007199254740993,"nil":null,"no":"no","empty":"","hex":31,"half":0.5,"s":"1",' +
      '"date":"2024-01-01","text":"id-012345678901","iam":"${aws:username}","010":"key","again":"${vars.account}"}',
  );
  expect([textOf(inputs.account), textOf(inputs.v)]).toEqual(["012345678901", "1.10"]);
  expect(await view.settings()).toMatchObject({ tool: { state_key: "007", var_files: ["1e3"] } });
  expect(await view.setting("env_vars")).toEqual({ V: "1.10", DEBUG: "true" });
  expect(await stack("a").outline()).toMatchObject({ clouds: { aws: { account: "012345678901" } } });
  expect(await stack("a").locator()).toEqual({ state_key: "007" });
});

test("any number or string keeps its text through vars, lists, secrets and text", async () => {
  const numbers = fc.sample(fc.stringMatching(/^[-+]?\d{1,30}(\.\d{0,25})?([eE][-+]?\d{1,3})?$/), {
    seed: 5,
    numRuns: 200,
  });
  const strings = fc.sample(
    fc.string({ unit: fc.constantFrom("$", "{", "}", "${", '"', "\n", "é", "😀", "\\", " #", ": ") }),
    { seed: 6, numRuns: 100 },
  );
  const list = [...numbers, ...strings.map((text) => JSON.stringify(text.replaceAll("${", () => "$${")))];
  const { stack } = await load({
    "live/s.yaml": `vars: {all: [${list.join(", ")}]}
stacks:
  a:
    source: m
    inputs:
      direct: \${vars.all}
      round: "\${vars.all.map(x, secret(merge({'k': [x]}).k[0]))}"
      text: \${vars.all.map(x, string(x))}
      json: \${fromyaml(toyaml(fromjson(tojson(vars.all))))}
`,
  });
  const inputs: any = reveal(await stack("a").view(outputsFrom()).inputs(undefined));
  for (const key of ["direct", "round", "text"]) expect(inputs[key].map(textOf)).toEqual([...numbers, ...strings]);
  expect(stringifyJson(inputs.json)).toBe(stringifyJson(inputs.direct));
  for (const [index, text] of numbers.entries()) {
    expect(inputs.direct[index]).toBeInstanceOf(Numeral);
    expect(JSON.parse(inputs.direct[index].json)).toBe(Number(text));
    if (/^-?\d+$/.test(text)) expect(BigInt(inputs.direct[index].json)).toBe(BigInt(text));
  }
});
