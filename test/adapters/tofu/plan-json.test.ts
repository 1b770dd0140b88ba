import { expect, it } from "vitest";
import { sortArguments } from "../../../src/adapters/tofu/arguments.ts";
import { changesOf, driftOf, plannedOutputs, readPlan } from "../../../src/adapters/tofu/plan-json.ts";
import { fromPlain } from "../../../src/core/json.ts";
import { actions, shown } from "./rig.ts";

const plan = (parts: object) => readPlan(fromPlain({ format_version: "1.2", ...parts }));
const resource = (address: string, change: object, rest = {}) => ({
  address,
  mode: "managed",
  type: "t",
  change,
  ...rest,
});

it("gives each change its shared action, and leaves out what is none", () => {
  const resource_changes = [
    resource("t.a", { actions: ["create", "delete"] }),
    resource("t.a", { actions: ["delete"] }, { deposed: "00ff" }),
    resource("t.b", { actions: ["forget", "create"] }),
    resource("t.c", { actions: ["no-op"] }),
    resource("data.t.d", { actions: ["read"] }, { mode: "data" }),
  ];
  expect(actions({ changes: changesOf(plan({ resource_changes })) })).toEqual([
    "replace t.a",
    "delete t.a (deposed object 00ff)",
    "forget t.b",
    "create t.b",
  ]);
});

it("refuses an action or a format that it doesn't know", () => {
  expect(() => changesOf(plan({ resource_changes: [resource("t.a", { actions: ["melt"] })] }))).toThrow("melt");
  expect(() => plan({ format_version: "2.0" })).toThrow("version 1");
});

it("marks planned outputs leaf by leaf, and keeps those that a targeted plan leaves alone", () => {
  const output_changes = Object.fromEntries([
    [
      "__proto__",
      {
        actions: ["create"],
        after: { list: [1, null], key: "k" },
        after_unknown: { list: [false, true], id: true },
        after_sensitive: { key: true },
      },
    ],
    ["hidden", { actions: ["update"], after: { a: 1 }, after_unknown: { b: true }, after_sensitive: true }],
    ["gone", { actions: ["delete"] }],
  ]);
  expect(
    Object.entries(shown(plannedOutputs(plan({ output_changes }), { gone: "x", untouched: "y" })) as object),
  ).toEqual([
    ["untouched", "y"],
    ["__proto__", { id: "?", key: { secret: "k" }, list: [1, "?"] }],
    ["hidden", { a: { secret: 1 }, b: { secret: "?" } }],
  ]);
});

it("takes for drift what changed outside and would be undone, and neither noise nor edits to the files", () => {
  const applied = { size: 1, password: "old", tags: null, mirrored: "a", name: "n" };
  const live = { size: 2, password: "new", tags: {}, mirrored: "b", name: "n" };
  const drifted = (after: object) =>
    driftOf(
      plan({
        resource_drift: [
          resource("t.a", { actions: ["update"], before: applied, after: live, before_sensitive: { password: true } }),
        ],
        resource_changes: [resource("t.a", { actions: ["update"], before: live, after })],
      }),
      true,
    ).map(({ description }) => description);
  expect(drifted({ ...live, name: "edited", tags: { new: "tag" } })).toEqual([]);
  expect(drifted({ ...live, size: 1, password: "old" })).toEqual([
    '  # t.a has changed\n  ~ size = 1 -> 2\n  ~ password = "(secret)" -> "(secret)"',
  ]);
});

it("sends each argument to its subcommand", () => {
  expect(sortArguments(["--replace", "t.a", "-refresh=false", "-parallelism=2", "-no-color"], "normal", "/p")).toEqual({
    plan: ["-replace=t.a", "-refresh=false", "-parallelism=2"],
    apply: ["-parallelism=2"],
    narrowed: false,
    refreshOnly: false,
  });
  expect(sortArguments(["-destroy", "-target-file=list"], "destroy", "/p").plan).toEqual(["-target-file=/p/list"]);
});

it.each(["-target=t.a", "-exclude=t.a", "-refresh-only"])("takes %s to leave work undone", (arg) => {
  expect(sortArguments([arg], "normal", "/p").narrowed).toBe(true);
});

it.each(["-var=a=hunter2", "-var-file=x", "-out=x", "-state=x", "-destroy", "-taget=x", "hunter2", "-target"])(
  "refuses %s with a hint, and without repeating a value",
  (arg) => {
    const diagnostics = [
      { code: "bad-tool-argument", hint: expect.any(String), message: expect.not.stringContaining("hunter2") },
    ];
    expect(() => sortArguments([arg], "normal", "/p")).toThrow(
      expect.objectContaining({ diagnostics: diagnostics.map((found) => expect.objectContaining(found)) }),
    );
  },
);
