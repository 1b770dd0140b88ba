import { generateKeyPairSync, publicEncrypt } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { failure } from "../../src/core/diagnostics.ts";
import { fromPlain, toPlain } from "../../src/core/json.ts";
import { hasUnknown, markSecret, redact, reveal, Secret, Unknown, waitsFor } from "../../src/core/values.ts";
import { define, invalid, Lazy, secretDocument } from "../../src/hcl/index.ts";
import { run } from "./support.ts";

const VARIABLES = {
  later: new Unknown(["net.id"]),
  other: new Unknown(["db.url"]),
  hidden: new Secret("hunter2"),
  vault: markSecret(fromPlain({ hunter2: ["hunter2", "hunter2"] })),
  sops: secretDocument("user: hunter2\nports: [1]"),
};
const [U, S] = ["(known after apply)", "(secret)"];
const shown = async (source) => toPlain(redact(await run(source, VARIABLES)));
const problem = async (source, variables: any = VARIABLES, more = {}) => {
  try {
    await run(source, variables, more);
  } catch (thrown: any) {
    return thrown.diagnostics[0];
  }
  throw new Error(`${source} did not fail`);
};

test.each([
  ['"a${later}"', U],
  ["merge({ a = later }, { b = 1 })", { a: U, b: 1 }],
  ["[length([later]), concat([later], [1]), keys({ a = later }), { a = later } == null]", [1, [U, 1], ["a"], false]],
  ['[lookup({ a = 1 }, "a", later), coalesce(1, later), coalesce(later, 1), flatten([later])]', [1, 1, U, U]],
  ["[false && later, later || true, true && later, true ? 1 : later, later ? 1 : 1]", [false, true, U, 1, U]],
  ["[try(later, 1), can(later.a), try([upper(later)], 1), try({}.a, later)]", [U, U, U, U]],
  ["[[for x in [later, 1] : x], [for x in [1] : x if later], { (later) = 1 }, later[*].a]", [[U, 1], U, U, U]],
  ["[toset([later]), contains([later], 1), jsonencode([later]), max(later...), [later] == [1]]", [U, U, U, U, U]],
  ['["a${hidden}", upper(hidden), length(hidden), hidden == "", hidden == "" ? 1 : 2]', [S, S, S, S, S]],
  ['merge({ a = hidden }, { b = true ? "x" : hidden })', { a: S, b: "x" }],
  [
    "[{ (hidden) = 1 }, keys(vault), vault.hunter2[0], [for k, v in vault : 1], vault[*], merge(vault, {})]",
    [S, S, S, S, S, S],
  ],
  [
    '[[for x in [1] : x if hidden != ""], jsonencode([hidden]), toset([hidden]), flatten([vault.hunter2])]',
    [S, S, S, S],
  ],
  ['[coalesce(sensitive(""), "a"), { hunter2 = 1 }[hidden], coalesce(vault.hunter2...)]', [S, S, S]],
  ['merge(yamldecode(sops), { region = "eu" })', { user: S, ports: [S], region: "eu" }],
  ['yamldecode("${sops}\\n")', S],
])("%s keeps what is unknown and secret, and no more", async (source, expected) => {
  expect(await shown(source)).toEqual(expected);
});

test("an unknown result names every output that it may come from, and is secret if a secret may go into it", async () => {
  for (const source of ["later ? other : 1", "[for x in later : other]", 'format("%s%s", later, [other])']) {
    expect(waitsFor(await run(source, VARIABLES)), source).toEqual(["db.url", "net.id"]);
  }
  for (const source of ['"${later}${hidden}"', "later ? hidden : 1", "[for x in later : hidden]", "vault[later]"]) {
    expect(await run(source, VARIABLES), source).toMatchObject({ secret: true });
  }
});

test.each([
  "{ a = 1 }[hidden]",
  "vault.hunter",
  "tonumber(hidden)",
  "cidrhost(hidden, 1)",
  'regex("(${hidden}", "a")',
  'lookup(vault, "hunter")',
  "{ for x in vault.hunter2 : x => 1 }",
  "[for k, v in vault : timeadd(k, k)]",
  'templatestring("$${${hidden}}", {})',
])("the error of %s doesn't show the secret", async (source) => {
  expect(JSON.stringify(await problem(source))).not.toContain("hunter2");
});

test("what is known while an input is unknown stays the same once it is known", async () => {
  const { expression } = fc.letrec<{ expression: string }>((tie) => {
    const inner = tie("expression");
    const forms = [
      "[A, B]",
      "{ a = A, b = B }",
      '"-${A}"',
      "try(A, B)",
      "can(A)",
      "A == B",
      "length(A)",
      "(A)[0]",
      "(A).a",
    ];
    forms.push(
      "concat(A, B)",
      "merge(A, B)",
      "flatten([A])",
      "[for i in A : B]",
      "(A)[*]",
      "values(A)",
      "can(A) && can(B)",
    );
    const compound = fc.tuple(fc.constantFrom(...forms), inner, inner);
    const filled = compound.map(([form, a, b]) => `(${form.replace(/A|B/g, (hole) => (hole === "A" ? a : b))})`);
    return {
      expression: fc.oneof({ maxDepth: 3 }, fc.constantFrom("x", "x", '"s"', "true", "null", "[]"), filled, filled),
    };
  });
  const agrees = (early, late) => {
    if (early instanceof Unknown) return;
    if (!hasUnknown(early)) return expect(late).toEqual(early);
    expect(Object.keys(late)).toEqual(Object.keys(early));
    for (const key of Object.keys(early)) agrees(early[key], late[key]);
  };
  const values = fc.constantFrom<any>("s", false, null, ["s", ["t"]], { a: "s" });
  const property = fc.asyncProperty(expression, values, async (source, x) => {
    const late = await (async () => run(source, { x }))().catch(() => undefined);
    if (late === undefined) return;
    expect(reveal(await run(source, { x: markSecret(x) }))).toEqual(late);
    agrees(await run(source, { x: new Unknown() }), late);
  });
  await fc.assert(property, { seed: 1, numRuns: 1500 });
});

test("evaluation makes a promise only where the scope does, and calls functions in the written order", async () => {
  expect(run('[for x in ["a"] : upper(x)]')).toEqual(["A"]);
  const calls: string[] = [];
  const slow = define(["string"], async ([name]) => {
    await new Promise((done) => setTimeout(done, name === "a" ? 5 : 0));
    return String(calls.push(name));
  });
  const source = '[slow("a"), true ? slow("b") : slow("c"), try(slow("d"), slow("never"))]';
  expect(await run(source, {}, { function: () => slow })).toEqual(["1", "2", "4"]);
  expect(calls).toEqual(["a", "b", "c", "d"]);
});

test("a lazy object gives only the attribute that is asked for", async () => {
  const local = new Lazy(
    async (name) => (name === "a" ? "A" : undefined),
    () => {
      throw invalid("all of it");
    },
  );
  expect(await run('[local.a, local["a"], try(local.b, "none")]', { local })).toEqual(["A", "A", "none"]);
  expect(await problem("[1, keys(local)]", { local })).toMatchObject({ message: "all of it", at: { column: 10 } });
});

test("try() doesn't hide what stackctl can't do", async () => {
  const refuse = () => {
    throw failure("hcl-unsupported", "no");
  };
  expect(await problem("try(f(), 1)", {}, { function: () => refuse })).toMatchObject({ message: "no" });
  expect(await problem('can(base64gzip("a"))')).toMatchObject({ code: "hcl-unsupported" });
});

test("an error has the line of its cause, and a hint", async () => {
  expect(await problem("[\n  { region = 1 }.regoin,\n]")).toMatchObject({
    message: 'there is no "regoin" here',
    hint: 'did you mean "region"?',
    at: { file: "a.hcl", line: 2, column: 3, length: 21 },
  });
  expect(await problem('uper("a")')).toMatchObject({ hint: 'did you mean "upper"?' });
  expect(await problem("upper([])")).toMatchObject({ message: "upper(): this needs a string, but has a tuple" });
});

test.each([
  ["loops", '[for a in split("", format("%1000001s", "")) : 1]'],
  ["a value that doubles", `${"[for x in [".repeat(40)}1${"] : [x, x]]".repeat(40)}`],
  ["a string that doubles", `${"[for x in ".repeat(40)}["a"]${' : "${x}${x}"]'.repeat(40)}`],
  ["padding", 'indent(2000000000, "\\n")'],
  ["a product", "setproduct(range(1000), range(1000), range(1000))"],
  ["a number", "1e3999 * 1e3999"],
  ["nested JSON", `jsondecode("${"[".repeat(5000)}")`],
  ["a template that renders itself", '[for t in ["$${templatestring(t, { t = t })}"] : templatestring(t, { t = t })]'],
])("too much of %s is refused, also inside try()", async (_name, source) => {
  expect(await problem(`try(${source}, 1)`)).toMatchObject({ code: "limit-exceeded", at: { line: 1 } });
});

test("rsadecrypt reads what was encrypted for its key", async () => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 1024 });
  const text = publicEncrypt({ key: publicKey, padding: 1 }, Buffer.from("é")).toString("base64");
  const key = privateKey.export({ type: "pkcs1", format: "pem" }) as string;
  expect(await run("rsadecrypt(text, key)", { text, key })).toBe("é");
});
