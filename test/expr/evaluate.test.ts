import { describe, expect, test } from "vitest";
import { parseJson, stringifyJson } from "../../src/core/json.ts";
import { hasSecret, markSecret, redact, reveal, Unknown, waitsFor } from "../../src/core/values.ts";
import { compile } from "../../src/expr/compile.ts";
import { toValue } from "../../src/expr/datum.ts";
import { evaluate } from "../../src/expr/evaluate.ts";
import { residual } from "../../src/expr/residual.ts";
import { problemsOf } from "../config/project.ts";

const vars = {
  ...(parseJson(
    '{"n":3,"big":9007199254740993,"v":1.10,"a-b":5,"a":9,"1st":1,"in":2,"m":{"b":1,"a":null},"__proto__":7}',
  ) as any),
  u: new Unknown(["dev/a.u"]),
  w: new Unknown(["dev/b.w"]),
  pw: markSecret("hunter2"),
  db: markSecret(parseJson('{"hunter2":1,"port":5432,"hosts":["a","b"]}')),
};
const run = async (source, explores = false) =>
  toValue(
    await evaluate(compile(source).term, { root: async () => vars, call: async () => null, explores, spend() {} }),
  );
const json = async (source) => stringifyJson(redact(await run(source)));
const [U, S] = ['"(known after apply)"', '"(secret)"'];

describe("known values", () => {
  test.each([
    ["1 + 2 * vars.n - 7 / 2 + 7 % 4", "7"],
    ["vars.big + 2", "9007199254740995"],
    ["vars.big == 9007199254740992", "false"],
    ["[vars.v, string(vars.v), 2.50, -vars.n, 0x10, 3u]", '[1.10,"1.10",2.50,-3,16,3]'],
    ["[vars.n * 1.5, double(vars.n) / 2, 1 == 1.0, 1 < 1.5]", "[4.5,1.5,true,true]"],
    ["[vars.a-b, vars.a - 1, vars.1st, vars.in, vars.n-size([1])]", "[5,8,1,2,2]"],
    ['\'vars.a-b }\' + """x"y""" + r\'\\d\'', '"vars.a-b }x\\"y\\\\d"'],
    ["[true ? 1 : 'a', false ? {} : null, [1] + ['a']]", '[1,null,[1,"a"]]'],
    [
      "[vars.m == {'a': null, 'b': 1}, vars.m.a == null, 'a' != 1, 2 in [1, 2], 'b' in vars.m]",
      "[true,true,true,true,true]",
    ],
    [
      "[has(vars.m.a), has(vars.m.z), has(vars.a-b), has(vars.m.a.x), has(vars.m.toString)]",
      "[true,false,true,false,false]",
    ],
    [
      "[vars.__proto__, {'__proto__': 1}, tomap([['__proto__', 2]]), merge({'__proto__': 3})]",
      '[7,{"__proto__":1},{"__proto__":2},{"__proto__":3}]',
    ],
    ["[[1, 2, 3].map(x, x * 2), [1, 2, 3].map(x, x > 1, -x), vars.m.filter(k, k != 'a')]", '[[2,4,6],[-2,-3],["b"]]'],
    [
      "[[].all(x, false), [1, 2].all(x, x > 1), [1, 2].exists(x, x > 1), [2, 2].exists_one(x, x > 1)]",
      "[true,false,true,false]",
    ],
    ["cel.bind(vars, 2, [1].map(x, [3].map(y, x + y + vars)))", "[[6]]"],
    ["[false && 1 / 0 == 1, true || vars.nope]", "[false,true]"],
    ["merge({'a': {'x': 1}, 'b': 1}, null, {'a': {'y': 2}})", '{"a":{"y":2},"b":1}'],
    [
      "[flatten([1, [2, [3]], []]), keys(vars.m), values(vars.m), keys(['x']), size(vars.m), 'é'.size()]",
      '[[1,2,3],["a","b"],[null,1],[0],2,1]',
    ],
    [
      "[tojson([vars.big, 'é']), fromjson('[9007199254740993]'), base64('é')]",
      '["[9007199254740993,\\"é\\"]",[9007199254740993],"w6k="]',
    ],
    [
      "toyaml({'a': vars.big, 'b': ['no', '1', vars.v]})",
      JSON.stringify('a: 9007199254740993\nb:\n  - "no"\n  - "1"\n  - 1.10\n'),
    ],
    [
      "['a/b'.split('/'), [vars.v, 'x'].join('-'), 'a.b'.replace('.', '$&'), 'Ab'.upperAscii(), 'ab'.matches('^a')]",
      '[["a","b"],"1.10-x","a$&b","AB",true]',
    ],
    [
      "[timestamp('2024-01-01T00:00:00Z') + duration('90m'), bytes('a').hex(), type(1) == int]",
      '["2024-01-01T01:30:00Z","61",true]',
    ],
  ])("%s", async (source, expected) => expect(await json(source)).toBe(expected));
});

describe("unknown and secret values go leaf by leaf", () => {
  test.each([
    ["[1, vars.u, {'k': vars.pw}]", `[1,${U},{"k":${S}}]`],
    ["[size([vars.u, vars.pw]), [vars.u, 2][1], 'k' in {'k': vars.u}]", "[2,2,true]"],
    ["[vars.u] + [vars.pw, 1]", `[${U},${S},1]`],
    ["merge({'a': vars.u, 'b': vars.pw}, {'c': 1})", `{"a":${U},"b":${S},"c":1}`],
    ["[1, vars.u, secret(2)].map(x, x + 1)", `[2,${U},${S}]`],
    [
      "[vars.u.a[0], vars.u + 1, !vars.u, vars.u ? 1 : 1, has(vars.u.a), vars.m[vars.u], {vars.u: 1}]",
      `[${Array(7).fill(U)}]`,
    ],
    [
      "[vars.u.map(x, 1), [1, vars.u].filter(x, x > 0), flatten([vars.u]), merge(vars.u, {}), tojson([vars.u]), tomap([vars.u])]",
      `[${Array(6).fill(U)}]`,
    ],
    ["[vars.u || true, vars.u && false, vars.u && true, vars.u && vars.nope]", `[true,false,${U},${U}]`],
    ["[[vars.u, 1].exists(x, x == 1), [vars.u, 1].all(x, x == 2), [vars.u, 1].all(x, x == 1)]", `[true,false,${U}]`],
    ["[reveal(vars.db.port), reveal([vars.pw, vars.u])]", `[5432,["hunter2",${U}]]`],
    ["secret({'a': 1, 'b': vars.u})", `{"a":${S},"b":${U}}`],
    ["flatten([1, vars.db.hosts])", `[1,${S},${S}]`],
  ])("%s", async (source, expected) => expect(await json(source)).toBe(expected));

  test("an unknown result waits for all that it came from", async () => {
    expect(waitsFor(await run("tojson([vars.w, vars.u + 1])"))).toEqual(["dev/a.u", "dev/b.w"]);
    expect(hasSecret(await run("vars.u + vars.pw"))).toBe(true);
  });

  test.each([
    ["vars.pw == 'x' ? 1 : 2", "2"],
    ["{vars.pw: 1}", '{"hunter2":1}'],
    ["tomap([[vars.pw, 1]])", '{"hunter2":1}'],
    ["{'hunter2': 4}[vars.pw]", "4"],
    ["[7, 8][secret(1)]", "8"],
    ["vars.pw in {'a': 1}", "false"],
    ["'a' in [vars.pw]", "false"],
    ["has(vars.db.port)", "true"],
    ["vars.pw == 'x' || true", "true"],
    ["['a', 'hunter2'].filter(x, x == vars.pw)", '["hunter2"]'],
    ["['a'].exists(x, x == vars.pw)", "false"],
    ["vars.db.map(k, k)", '["hunter2","port","hosts"]'],
    ["keys(merge({'a': 1}, vars.db))", '["a","hosts","hunter2","port"]'],
    ["size(vars.pw)", "7"],
    ["bytes(vars.pw).hex()", '"68756e74657232"'],
    ["['a', vars.pw].join(':')", '"a:hunter2"'],
    ["fromjson(tojson([vars.pw]))", '["hunter2"]'],
  ])("%s is secret as a whole", async (source, content) => {
    expect([await json(source), stringifyJson(reveal(await run(source)))]).toEqual([S, content]);
  });

  test.each([
    "int(vars.pw)",
    "bool(vars.pw)",
    "duration(vars.pw)",
    "fromjson(vars.pw)",
    "'a'.matches('(' + vars.pw)",
    "timestamp(0).getHours(vars.pw)",
    "vars.m[vars.pw]",
    "vars.db.hunter3",
    "vars.pw + 1",
    "vars.pw.x",
    "vars.pw ? 1 : 2",
    "todo(vars.pw)",
    "[1][vars.db.port]",
    "vars.db.port * 9223372036854775807",
  ])("the error of %s shows no secret", async (source) => {
    expect(JSON.stringify(await problemsOf(run(source)))).not.toMatch(/hunter2|543|501/);
  });
});

test.each([
  ["var.n", "unknown-name", /did you mean "vars"/],
  ["getnev('A')", "unknown-function", /did you mean "getenv"/],
  ["'a'.startswith('a')", "unknown-function", /did you mean "startsWith"/],
  ["vars.bug", "unknown-var", /did you mean "big"/],
  ["aws:username", "invalid-expression", /\$\$\{/],
  ["{ vars.cidr }", "invalid-expression", /single braces/],
  ["file()", "invalid-expression", /takes 1 argument, not 0/],
  ["'a' + 1", "wrong-type", /does not take string and int/],
  ["1 / 0", "invalid-expression", /division by zero/],
  ["1.0 / 0", "invalid-expression", /not a finite number/],
  ["int('')", "invalid-expression", /empty string/],
  ["[1][1]", "index-out-of-range", /no item 1: it has 1/],
  ["'yes' ? 1 : 2", "wrong-type", /must be true or false, not a string/],
  ["{'a': 1, 'a': 2}", "duplicate-key", /twice/],
  ["todo('run_cmd')", "todo", /not migrated yet: run_cmd/],
])("%s is refused", async (source, code, text) => {
  const [problem] = await problemsOf(run(source));
  expect(problem?.code).toBe(code);
  expect(`${problem?.message} ${problem?.hint}`).toMatch(text);
});

test("what is left of an expression holds the known values that it may use, and no others", async () => {
  expect(residual(await run("vars.u ? vars.n + 1 : (false ? vars.a : 'x')", true))).toBe(
    '${(unknown("dev/a.u") ? 4 : "x")}',
  );
  expect(hasSecret(residual(await run("vars.u + vars.pw", true)))).toBe(true);
});
