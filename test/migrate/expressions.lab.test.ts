import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { INCLUDE, migrate, reopen, variables } from "./support.ts";

const OUTPUTS = {
  id: "vpc-1",
  port: 5432,
  on: true,
  nothing: null,
  zones: ["b", "a", ""],
  subnets: [
    { id: "s-1", public: true },
    { id: "s-2", public: false },
  ],
  by_name: { web: "10.0.1.0/24", "my-db": "10.0.2.0/24" },
  json: '{"a":[1,2]}',
};

/** `out` is the dependency's outputs. */
const LATER = `
out.id
"arn:@{out.id}:@{out.port}/@{out.on}"
"cost: @{"$"}@{out.port}"
[out.id, "x", { a = out.zones[0] }]
out.by_name["my-db"]
out.subnets[*].id
out.subnets.0.id
out.on ? out.port + 1 : -1
!out.on || out.port > 1024 && out.id != ""
(out.port - 2) * 3 % 7
out.port / 5
[for s in out.subnets : upper(s.id) if s.public]
[for cidr in out.by_name : cidr]
[for i, s in out.subnets : "@{i}=@{s.id}"]
{ for name, cidr in out.by_name : "net-@{name}" => split("/", cidr)[0] }
{ (out.id) = 1 }
{ for n in [1, 2] : "@{out.id}-@{n}" => n }
"%{ for z in out.zones }<@{z}>%{ endfor }%{ if out.on }on%{ else }off%{ endif }"
merge(out.by_name, { web = out.id }, null)
concat(out.zones, ["c"], out.zones)
flatten([out.zones, [out.id]])
compact(out.zones)
join(",", out.zones)
format("%s-%d", out.id, out.port)
formatlist("%s/*", out.zones)
lookup(out.by_name, "web", "none")
lookup(out.by_name, "cache", "none")
try(out.by_name.cache, out.zones[9], out.id)
can(out.by_name.web)
coalesce(out.nothing, out.id)
element(out.zones, 4)
slice(out.zones, 0, 2)
[keys(out.by_name), values(out.by_name), length(out.zones), contains(out.zones, "a")]
zipmap(["x", "y", "z"], out.zones)
[replace(out.id, "-", "_"), trimprefix(out.id, "vpc-"), trimsuffix(out.id, "-1"), base64encode(out.id)]
[jsonencode({ z = out.id, a = [out.port] }), jsondecode(out.json).a[1], tostring(out.port)]
[get_env("SET"), get_env("UNSET", "fallback"), try(get_env("UNSET"), "caught"), tonumber(get_env("COUNT")) + 1]
[tobool(get_env("FLAG", "true")), get_env("SET") == "yes" ? 1 : 2]`;

const KNOWN = `
[templatefile("t.tpl", { names = ["a", "b"], n = 1 }), file("t.tpl"), fileexists("nope"), fileset(".", "*.tpl")]
[path_relative_to_include(), path_relative_from_include(), basename(get_terragrunt_dir()), get_parent_terragrunt_dir()]
[find_in_parent_folders("nope.hcl", "none"), read_terragrunt_config("nope.hcl", { a = 1 }), jsondecode(read_tfvars_file("v.tfvars"))]`;

test("an expression gives the value that Terragrunt gives it, whether it is folded or becomes CEL", async () => {
  const sources = `${LATER}${KNOWN}`.trim().replaceAll("@{", "${").split("\n");
  const names = sources.map((_source, index) => `e${index}`);
  const unit = (dependency) => `${INCLUDE}
dependency "net" {
  config_path = "../net"
  ${dependency}
}
inputs = {
${sources.map((source, index) => `e${index} = { v = ${source.replace(/\bout\./g, "dependency.net.outputs.")}\n}`).join("\n")}
}
`;
  const root = writeFiles(tempDir(), {
    "net/terragrunt.hcl": INCLUDE,
    "net/main.tf": "",
    "app/main.tf": variables(names),
    "app/t.tpl": "%{ for name in names ~}\n  ${name}:${n}\n%{ endfor ~}\nend",
    "app/v.tfvars": 'size = "big"\n',
  });
  const { errors } = await migrate({ "app/terragrunt.hcl": unit("") }, {}, root);
  expect(errors).toEqual([]);

  const env = { SET: "yes", COUNT: "41" };
  writeFiles(root, { "app/terragrunt.hcl": unit(`skip_outputs = true\nmock_outputs = ${JSON.stringify(OUTPUTS)}`) });
  const { stdout } = await execa("terragrunt", ["render", "--json"], {
    cwd: join(root, "app"),
    env: labEnv(env),
    extendEnv: false,
  });
  const ours = await (await reopen(root, { env, outputs: { "main/net": OUTPUTS } })).inputs("main/app");
  const bySource = (inputs) => Object.fromEntries(sources.map((source, index) => [source, inputs[`e${index}`].v]));
  expect(bySource(ours)).toEqual(bySource(JSON.parse(stdout).inputs));
});
