import { describe, expect, test } from "vitest";
import { stringifyJson } from "../../src/core/json.ts";
import { markSecret, reveal, Unknown } from "../../src/core/values.ts";
import { acceptAll, errorsOf, inputsOf, load, outputsFrom, problemsOf, shown } from "./project.ts";

/** Stacks `a`, `b`, `off` (disabled), `shared/dns`, and `app` with these lines from line 7 on. */
const withApp = (lines: string, env = "", world = {}) =>
  load(
    {
      "live/dev/s.yaml": `stacks:\n  a: {source: m}\n  b: {source: m}\n  off: {source: m, enabled: false}\n  app:\n    source: m\n${lines.replace(/^/gm, "    ")}`,
      "live/dev/env.yaml": env,
      "live/shared/env.yaml": "stacks: {dns: {source: m}}",
      "data.yaml": "k: 1.10",
    },
    world,
  );
const input = (source: string) => `inputs:\n  x: ${JSON.stringify(`\${${source}}`)}`;
const edgesOf = async (stack, accepts = acceptAll) =>
  (await stack.dependencies(accepts)).map(({ id, outputs }) => `${id}:${outputs}`);

describe("dependencies", () => {
  const env =
    "vars: {pick: b, near: '${vars.far.id}', far: {id: '${outputs.a.id}', plain: 1, other: '${outputs.b.id}'}}";
  test.each([
    ["outputs.a.y + outputs.a.x + outputs['shared/dns'].zone", ["dev/a:x,y", "shared/dns:zone"]],
    ["vars.near", ["dev/a:id"]],
    ["vars['ne' + 'ar']", ["dev/a:id"]],
    ["vars.far.plain + size(vars.far)", []],
    ["outputs[vars.pick]", ["dev/b:*"]],
    ["['a', 'b'].map(n, outputs[n].id)", ["dev/a:id", "dev/b:id"]],
    ["enabled('off') || has(outputs.nope) ? outputs.off.x : outputs.a.x", ["dev/a:x"]],
    ["has(outputs.a.x) ? outputs.b.y : 1 / 0", ["dev/a:x", "dev/b:y"]],
    ["outputs.a.list.map(i, outputs.b[i])", ["dev/a:list", "dev/b:*"]],
    ["outputs.a.flag && outputs.b.flag", ["dev/a:flag", "dev/b:flag"]],
    ["ssm('flag') == 'y' ? outputs.a.x : outputs.b.x", ["dev/a:x", "dev/b:x"]],
    ["getenv('UNSET') + file('missing')", []],
  ])("%s", async (source, edges) => {
    const { stack, requests } = await withApp(input(source), env);
    expect(await edgesOf(stack("app"))).toEqual(edges);
    expect(requests).toEqual([]);
  });

  test("every setting can make an edge, and so does depends_on", async () => {
    const { stack } = await withApp(
      'env_vars: {A: "x${outputs.a.e}"}\nhooks: {on_error: [["${outputs.a.h}"]]}\ntofu: {binary: "${outputs.a.t}"}\ndepends_on: [b, shared/dns, "${null}"]',
      "defaults: {kubectl: {context: '${outputs.off.x}'}}",
    );
    expect(await edgesOf(stack("app"))).toEqual(["dev/a:e,h,t", "dev/b:", "shared/dns:"]);
  });

  test("a default makes an edge only where the module takes it", async () => {
    const { stack } = await withApp(
      "inputs: {own: '${outputs.b.x}'}",
      "vars: {c: {vpc: '${outputs.a.vpc}', tags: 1}}\ndefaults: {inputs: '${vars.c}'}",
    );
    const asked: string[] = [];
    expect(await edgesOf(stack("app"), async (name) => asked.push(name) < 0)).toEqual(["dev/b:x"]);
    expect(asked).toEqual(["vpc"]);
    expect(await edgesOf(stack("app"))).toEqual(["dev/a:vpc", "dev/b:x"]);
  });

  test("an overridden reference to a disabled stack is no edge and no error", async () => {
    const { stack } = await withApp(input("outputs.off.id"), "defaults: {inputs: {y: '${outputs.b.id}'}}");
    const over = await load({
      "live/s.yaml":
        "stacks:\n  a: {source: m}\n  off: {source: m, enabled: false}\n  app: {source: m, inputs: {x: '${outputs.off.id}'}}",
      "live/dev/env.yaml": "stacks: {app: {inputs: {x: '${outputs.a.id}'}}}",
    });
    expect(await errorsOf(stack("app").dependencies(acceptAll))).toEqual([
      expect.stringMatching(/^disabled-stack live\/dev\/s.yaml:8:11 dev\/off is disabled/),
    ]);
    expect(await edgesOf(over.stack("app"))).toEqual(["dev/a:id"]);
    expect(await inputsOf(over.stack("app"), { "dev/a": { id: "1" } })).toEqual({ x: "1" });
  });

  test.each([
    [input("outputs.ap.x"), /^unknown-stack live\/dev\/s.yaml:8:11 dev has no stack "ap" \[did you mean/],
    [input("outputs.a.x ? outputs['shared/dnz'].x : 1"), /^unknown-stack .*did you mean "shared\/dns"/],
    [input("outputs.dns.x"), /^unknown-stack .*by its id, such as "shared\/dns"/],
    [input("outputs[outputs.a.name].x"), /^computed-stack /],
    ["depends_on: [a, off]", /^disabled-stack live\/dev\/s.yaml:7:21 /],
    ["depends_on: ['${outputs.a.x}']", /^misplaced-output .*depends_on can't use outputs/],
    ["tofu: {state_key: '${outputs.a.x}'}", /^misplaced-output .*tofu.state_key can't use outputs/],
    ["aws: {role: \"${ssm('r')}\"}", /^misplaced-secret .*aws can't use secrets/],
    ["labels: {a: \"${secret('r')}\"}", /^misplaced-secret /],
    ["kubectl: {context: c}", /^wrong-tool .*add "tool: kubectl"/],
  ])("%s is refused", async (lines, expected) => {
    const { stack, requests } = await withApp(lines);
    expect(await errorsOf(stack("app").dependencies(acceptAll))).toEqual([expect.stringMatching(expected)]);
    expect(requests).toEqual([]);
  });
});

describe("a view", () => {
  test("reports every misspelt input, output and var, with its line and the nearest name", async () => {
    const { stack } = await withApp(
      "inputs:\n  cidre: 1\n  vpc_id: ${outputs.a.vpcid}\n  size: a-${vars.sise}",
      "vars: {size: 1}\ndefaults: {inputs: {tags: '${1 / 0}'}}",
    );
    const work = stack("app")
      .view(outputsFrom({ "dev/a": { vpc_id: "v" } }))
      .inputs(new Set(["cidr", "vpc_id", "size"]));
    expect(await errorsOf(work)).toEqual([
      'unknown-input live/dev/s.yaml:8:7 m has no input "cidre" [did you mean "cidr"?]',
      'unknown-output live/dev/s.yaml:9:15 dev/a has no output "vpcid" [did you mean "vpc_id"?]',
      'unknown-var live/dev/s.yaml:10:15 vars has no key "sise" [did you mean "size"?]',
    ]);
    expect((await problemsOf(work))[1]?.at?.length).toBe("${outputs.a.vpcid}".length);
    expect(stack("app").positionOf(["inputs", "vpc_id", "deep"])).toMatchObject({ line: 9, column: 15 });
  });

  test("reads only what it uses, and tells of each secret", async () => {
    const { stack, requests, secrets } = await withApp(
      "inputs:\n  url: u:${vars.db.pw}@${stack.name}\n  k: ${fromyaml(file(project.dir + '/data.yaml')).k}\n  given: ${ssm('never')}\n  e: ${getenv('A', null)}",
      "vars:\n  db: {pw: \"${ssm('pw')}\", other: \"${ssm('never')}\"}\n  unused: ${file('never')}",
      { secrets: { pw: "hunter2" } },
    );
    const inputs = await stack("app").view(outputsFrom()).inputs(undefined, { given: "g" });
    expect(shown(inputs).url).toBe("(secret)");
    expect(stringifyJson(reveal(inputs))).toBe('{"url":"u:hunter2@app","k":1.10,"given":"g","e":null}');
    expect(requests).toEqual([
      { kind: "secret", store: "ssm", args: ["pw"], environment: "dev" },
      { kind: "file", path: "data.yaml" },
      { kind: "getenv", name: "A" },
    ]);
    expect(new Set(secrets.map(reveal))).toEqual(new Set(["hunter2", "u:hunter2@app"]));
  });

  test("knows what it used, whatever was evaluated before it", async () => {
    const { stack } = await load({
      "live/dev/env.yaml": `
release: {image: "app:\${release.tag}", tag: 1, ref: v2, other: 3}
vars: {x: "\${release.image}-\${outputs.a.id}"}
stacks:
  a: {source: m}
  b: {source: m, inputs: {x: "\${vars.x}"}}
  c: {source: "git::u?ref=\${release.ref}", inputs: {x: "\${vars.x}", y: "\${has(outputs.a.pw)}"}}
`,
    });
    expect(await inputsOf(stack("b"), { "dev/a": { id: "old" } })).toEqual({ x: "app:1-old" });
    expect(await inputsOf(stack("b"), { "dev/a": { id: "new" } })).toEqual({ x: "app:1-new" });
    const view = stack("c").view(outputsFrom({ "dev/a": { id: "1", pw: markSecret("p"), more: "m" } }));
    await Promise.all([view.settings(), view.inputs(undefined)]);
    expect(shown(view.used())).toEqual({
      outputs: { "dev/a": { id: "1", pw: "(secret)" } },
      release: { image: "app:1", ref: "v2" },
    });
  });

  test("gives settings in the engine's terms, or what they wait for", async () => {
    const { stack } = await withApp(
      "timeout: 1h30m\nretry: {errors: [Thrott.e]}\nreads: ['${project.dir}/x/*']\nhooks: {after_apply: [[sleep, 1]]}\ngenerate: {a/b.tf: '${outputs.a.x}'}",
    );
    const settings = (x) =>
      stack("app")
        .view(outputsFrom({ "dev/a": { x } }))
        .settings();
    expect(await settings(new Unknown(["dev/a.x"]))).toEqual({ waitsFor: ["dev/a.x"] });
    expect(await settings("text")).toEqual({
      timeoutMs: 5_400_000,
      retry: { errors: [/Thrott.e/], attempts: 3, delayMs: 5000 },
      reads: ["x/*"],
      hooks: { after_apply: [["sleep", "1"]] },
      generate: { "a/b.tf": "text" },
      envVars: {},
      tool: {},
      protect: false,
    });
  });

  test.each([
    ["tool: kubectl", /^invalid-value live\/dev\/s.yaml:5:3 kubectl: set context or kubeconfig/],
    [
      "tofu: {encryption: {passphrase: \"${secret('hunter2')}\"}}",
      /^invalid-value live\/dev\/s.yaml:7:\d+ tofu.encryption.passphrase: Too small[^2]*$/,
    ],
    ["tofu: \"${ {'binray': 1} }\"", /^unknown-key live\/dev\/s.yaml:7:\d+ .*did you mean "binary"/],
    ["generate: \"${ {'../x': ''} }\"", /^invalid-key /],
    ["generate: \"${ {secret('../hunter2'): ''} }\"", /^invalid-key \S+ "\(secret\)" /],
    ["protect: ${null}", /^wrong-type /],
    ["retry: {attempts: 2}", /^missing-key .*retry.errors is required/],
    ["env_vars: {A: 'x${[1]}'}", /^wrong-type .*tojson/],
    ["env_vars: {A: '${getenv(\"NOPE\")}'}", /^missing-variable .*NOPE is not set/],
    ["policy: ${secret('p')}", /^misplaced-secret /],
  ])("refuses %s", async (lines, expected) => {
    const { stack } = await withApp(lines);
    expect(await errorsOf(stack("app").view(outputsFrom()).settings())).toEqual([expect.stringMatching(expected)]);
  });

  test.each([
    ["vars: {a: '${vars.b}', b: 'x${vars.a}'}", "vars.a → vars.b → vars.a"],
    ["vars: {a: {b: '${vars.a}'}}", "vars.a.b → vars.a.b"],
    ["vars: {a: ['${vars}']}", "vars.a → vars.a"],
    ["vars: '${vars.a}'", "vars → vars"],
    ["vars: {a: '${release.r}'}\nrelease: {r: '${vars.a}'}", "release.r → vars.a → release.r"],
  ])("shows the cycle in %s", async (env, path) => {
    const { stack } = await withApp(input("vars.a"), env);
    const [problem] = await problemsOf(inputsOf(stack("app")));
    expect([problem?.code, problem?.message]).toEqual(["var-cycle", `these values need each other: ${path}`]);
  });
});

describe("an environment", () => {
  test("keeps state locally without a bucket, and a stack's aws goes over its own", async () => {
    const { root, stack } = await withApp(
      "aws: {role: null, region: '${aws.region}x'}\ntofu: {state_key: k}",
      "aws: {region: r, account: 012345678901, role: 'arn:${aws.account}'}",
    );
    const { environment } = stack("app");
    expect(await environment.state()).toEqual({
      mustExist: false,
      backend: { kind: "local", dir: `${root}/stackctl.state` },
    });
    expect((await environment.clouds()).aws.role).toBe("arn:012345678901");
    expect((await stack("app").outline()).clouds.aws).toEqual({ region: "rx", account: "012345678901" });
    expect([stack("app").relocated, stack("a").relocated]).toEqual([true, false]);
  });

  test.each([
    ["state: {backend: s3}", "state", /^missing-key .*no state.bucket/],
    ["state: {bucket: '${outputs.a.x}'}", "state", /^misplaced-output live\/dev\/env.yaml:1:18 state can't/],
    ["state: {bucket: '${stack.name}'}", "state", /can't use "stack"/],
    ["vars: {v: '${outputs.a.x}'}\nrelease: {r: '${vars.v}'}", "release", /^misplaced-output .*release.r can't/],
    ["release: {r: '${secret(1)}'}", "release", /^misplaced-secret /],
    ["promotion: {from: shard}", "promotion", /^unknown-environment .*did you mean "shared"/],
    ["promotion: {from: dev}", "promotion", /^promotion-cycle .*dev ← dev/],
  ])("refuses %s", async (env, method, expected) => {
    const { stack } = await withApp("", env);
    expect(await errorsOf(stack("app").environment[method]())).toEqual([expect.stringMatching(expected)]);
  });

  test("stacks that are enabled by each other are an error, also when asked at once", async () => {
    const { stack } = await load({
      "live/s.yaml":
        "stacks:\n  a: {source: m, enabled: '${enabled(\"b\")}'}\n  b: {source: m, enabled: '${enabled(\"a\")}'}",
    });
    const [first, second] = await Promise.all([errorsOf(stack("a").enabled()), errorsOf(stack("b").enabled())]);
    expect(first?.[0]).toMatch(/^enabled-cycle .*dev\/a → dev\/b → dev\/a/);
    expect(second?.[0]).toMatch(/dev\/b → dev\/a → dev\/b/);
  });
});

describe("symbolic settings", () => {
  const files = {
    "live/s.yaml": `# comment
vars: {yes: 1, no: 2, unused: 3, dead: 4, pw: hunter2}
aws: {region: r1}
defaults: {inputs: {untaken: 5}}
stacks:
  a: {source: m}
  app:
    source: \${project.dir}/m
    timeout: 6m
    inputs:
      x: "\${outputs.a.flag ? vars.yes : (false ? vars.dead : vars.no)}"
      dir: \${project.dir}/x
      text: \${file('t.txt')}
      s: \${sops('s.sops.yaml').key + ssm('/p7') + getenv('UNSET')}
      pw: \${secret(vars.pw) + outputs.a.x}
`,
    "t.txt": "text8",
    "s.sops.yaml": "cipher9",
    "live/prod/env.yaml": "",
  };
  const symbolic = async (from = "", to = "", id = "app") => {
    const { stack, requests } = await load(
      Object.fromEntries(Object.entries(files).map(([name, text]) => [name, text.replace(from, to)])),
    );
    const settings = await stack(id).symbolic(async (name) => name !== "untaken");
    expect(requests.filter(({ kind }) => kind !== "file" && kind !== "getenv")).toEqual([]);
    expect(JSON.stringify(shown(settings))).not.toContain("hunter2");
    return stringifyJson(reveal(settings));
  };

  test("are the same in another checkout or environment, and when only what is unused changes", async () => {
    const base = await symbolic();
    expect(await symbolic("", "", "prod/app")).toBe(base);
    for (const [from, to] of [
      ["# comment", "\n\n"],
      ["unused: 3", "unused: 0"],
      ["dead: 4", "dead: 0"],
      ["untaken: 5", "untaken: 0"],
      ["flag ?", "flag  ?"],
    ]) {
      expect(await symbolic(from, to), from).toBe(base);
    }
  });

  test("change with all that could change a value", async () => {
    const base = await symbolic();
    for (const [from, to] of [
      ["yes: 1", "yes: 0"],
      ["no: 2", "no: '2'"],
      ["r1", "r2"],
      ["6m", "7m"],
      ["/p7", "/p8"],
      ["text8", ""],
      ["cipher9", ""],
      ["hunter2", "x"],
      [".flag", ".other"],
      [".key", ".k"],
      ["aws:", "state: {bucket: abc}\naws:"],
    ]) {
      expect(await symbolic(from, to), from).not.toBe(base);
    }
  });
});
