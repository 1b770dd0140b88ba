import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { INCLUDE, migrate, reopen, variables } from "./support.ts";

const unit = (dir, text = "", code = "") => ({ [`${dir}/terragrunt.hcl`]: INCLUDE + text, [`${dir}/main.tf`]: code });
const remoteState = (backend, config) =>
  `remote_state {\n  backend = "${backend}"\n  generate = { path = "backend.tf", if_exists = "overwrite" }\n  config = {\n${config}\n  }\n}\n`;

test("units in dot folders and in JSON come over, and each is found equal to its unit with no command run", async () => {
  const app = `locals { unused = run_cmd("touch", "ran") }
dependency "net" {
  config_path  = "../net"
  mock_outputs = { zones = ["a", "b"] }
}
inputs = {
  url   = "\${get_env("TEAM")}.\${dependency.net.outputs.id}.\${get_env("ZONE", "example.com")}"
  dir   = "\${get_terragrunt_dir()}/\${get_aws_account_id()}"
  zones = [for zone in dependency.net.outputs.zones : upper(zone)]
  first = dependency.net.outputs.subnets[0]
}
`;
  const { stacks, errors, root } = await migrate({
    ...unit(".live/dev/app", app, variables(["url", "dir", "first"], "string") + variables(["zones"], "list(string)")),
    ".live/dev/net/terragrunt.hcl.json": JSON.stringify({ include: { path: '${find_in_parent_folders("root.hcl")}' } }),
    ".live/dev/net/main.tf": "",
    ".live/dev/net/.terragrunt-cache/copy/terragrunt.hcl": "",
  });
  expect(errors).toEqual([]);
  expect(stacks).toEqual([
    { id: "dev/app", unit: ".live/dev/app", whole: true, checked: true },
    { id: "dev/net", unit: ".live/dev/net", whole: true, checked: true },
  ]);
  expect(existsSync(join(root, ".live/dev/app/ran"))).toBe(false);
});

test("an input that came out differently gets a marker", async () => {
  // Terragrunt gives a variable with no type the JSON of a list, and only the mock shows that this output is one.
  const text = 'dependency "net" {\n  config_path = "../net"\n  mock_outputs = { ids = ["a"] }\n}\n';
  const { errors, stacks, root } = await migrate({
    ...unit("app", `${text}inputs = { ids = dependency.net.outputs.ids }\n`, 'variable "ids" {}\n'),
    ...unit("net"),
  });
  expect(errors).toEqual(['app/terragrunt.hcl:8 the new stack differs from this unit in the input "ids"']);
  expect(stacks.map(({ whole, checked }) => [whole, checked])).toEqual([
    [false, false],
    [true, true],
  ]);
  await expect((await reopen(root)).view("main/app").settings()).rejects.toThrow("not migrated yet");
});

test("what can't be compared is said, and doesn't count as checked", async () => {
  const { stacks, warnings, errors } = await migrate({
    "root.hcl":
      'remote_state {\n  backend = "s3"\n  config = { bucket = "acme-state", key = "k", use_lockfile = true }\n}\n',
    ...unit("app"),
  });
  expect([errors, stacks]).toMatchObject([[], [{ whole: true, checked: false }]]);
  expect(warnings).toEqual([
    expect.stringMatching(/backend could not be compared.*the module has no backend "s3" block/),
  ]);
});

test("a setting that stackctl would refuse is named", async () => {
  const files = { "root.hcl": remoteState("s3", 'bucket = "#{name}"\nkey = "k"'), ...unit("app") };
  const { warnings, unchecked } = await migrate(files);
  expect(warnings).toContainEqual(expect.stringMatching(/could not be compared.*yaml:\d+: state.bucket/));
  expect(unchecked).toEqual(["main/app"]);
});

test("state in Cloud Storage and in Azure stays where it is, in one project", async () => {
  const account = "state@acme-ops.iam.gserviceaccount.com";
  const subscription = "00000000-0000-0000-0000-000000000001";
  const { root, errors, unchecked } = await migrate({
    "dev/root.hcl": remoteState(
      "gcs",
      `bucket = "acme-state"\nprefix = "/tg/\${path_relative_to_include()}/"\nproject = "acme-ops"\nlocation = "EU"\nimpersonate_service_account = "${account}"`,
    ),
    "prod/root.hcl": remoteState(
      "azurerm",
      `storage_account_name = "acmestate"\ncontainer_name = "state"\nkey = "\${path_relative_to_include()}.tfstate"\nresource_group_name = "ops"\nsubscription_id = "${subscription}"\nuse_azuread_auth = true`,
    ),
    ...unit("dev/app"),
    ...unit("prod/app"),
  });
  expect([errors, unchecked]).toEqual([[], []]);
  const { project } = await reopen(root);
  const place = async (id) => {
    const stack = project.stacks.get(id);
    return {
      ...(await stack.environment.state()).backend,
      key: (await stack.locator()).state_key,
      stateAs: (await stack.environment.clouds()).google.service_account,
      toolAs: (await stack.outline()).clouds.google.service_account,
    };
  };
  expect(await place("dev/app")).toEqual({
    kind: "gcs",
    bucket: "acme-state",
    project: "acme-ops",
    location: "EU",
    key: "tg/app/default.tfstate",
    stateAs: account,
  });
  expect(await place("prod/app")).toEqual({
    kind: "azure",
    account: "acmestate",
    container: "state",
    resourceGroup: "ops",
    subscription,
    useAzureAd: true,
    key: "app.tfstate",
  });
});

test("a backend's own key is not written down", async () => {
  const config = 'storage_account_name = "acmestate"\ncontainer_name = "state"\nkey = "k"\naccess_key = "hunter2"';
  const { errors, text } = await migrate({ "root.hcl": remoteState("azurerm", config), ...unit("app") });
  expect(errors).toEqual([expect.stringContaining('"access_key"')]);
  expect(text).not.toContain("hunter2");
});
