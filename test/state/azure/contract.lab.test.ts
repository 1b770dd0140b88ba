import { describe, expect, test } from "vitest";
import { blobRefusal } from "../../../lab/azure/exchange.ts";
import { SUBSCRIPTION } from "../../../lab/azure/index.ts";
import { accountKey } from "../../../lab/azure/management.ts";
import { connectClouds } from "../../../src/clouds/identities.ts";
import { azure } from "../../../src/state/azure/index.ts";
import { azureLab, newName } from "../../support/azure.ts";
import { problemOf } from "../../support/backend.ts";
import { storeContract, times } from "../contract.ts";

// Azurite takes seconds to start, so every test of the store that runs in this process is in this file.
const lab = await azureLab();
const clouds = { azure: { subscription: SUBSCRIPTION, location: "westeurope" } };
const newState = (more = {}) => ({ resource_group: newName("group"), account: newName(), container: "state", ...more });

storeContract(
  "Azure",
  async () => ({
    state: { backend: "azure", ...newState() },
    clouds,
    env: lab.labEnv(),
    intercept(between) {
      lab.intercept = (_, answer) => between(answer);
    },
  }),
  { faults: true },
);

function open(state: object, as = lab.deployer, variables = {}) {
  const env = lab.labEnv({ ARM_CLIENT_ID: as.clientId, ...variables });
  return azure.open(azure.configure(state, { root: "", clouds }), connectClouds(env)(clouds, "write"), env);
}

async function bootstrap(state: object, as = lab.deployer): Promise<string[]> {
  const created: string[] = [];
  await open(state, as).provisioner.create(({ kind }) => created.push(kind), "repository");
  return created;
}

async function created(more = {}) {
  const state = newState(more);
  await bootstrap(state);
  await open(state).write("a", "x");
  return state;
}

const isBlobCall = ({ url }) => url.host.includes(".blob.");
const tofuSettings = (store) => store.tofu.settings("a", { env: lab.env });

describe("bootstrap", () => {
  test("makes an account that is versioned, private and TLS only, and that a contributor can use at once", async () => {
    const [state, contributor] = [newState(), lab.directory.add(newName("ci"), "Contributor")];
    lab.management.unregistered.add(SUBSCRIPTION);
    expect(await bootstrap(state, contributor)).toEqual(["resource-group", "storage-account", "container"]);
    expect(lab.management.accounts.get(state.account)).toMatchObject({
      location: "westeurope",
      tags: { "stackctl:bootstrap": "finished" },
      properties: { supportsHttpsTrafficOnly: true, minimumTlsVersion: "TLS1_2", allowBlobPublicAccess: false },
      blobService: { isVersioningEnabled: true, deleteRetentionPolicy: { enabled: true } },
    });
    const store = open(state, contributor);
    expect(await store.write("a", "x")).toBe(true);
    expect(await store.provisioner.inspect()).toEqual([]);
    expect(await tofuSettings(store)).toMatchObject({
      use_azuread_auth: false,
      resource_group_name: state.resource_group,
    });
    expect(contributor.roles).toHaveLength(1);
  });

  test.each([{}, { use_azuread_auth: true }])(
    "with %j is finished by the next run, whichever change was its last",
    async (more) => {
      for (let last = 1, cutOff = true; cutOff; last++) {
        const state = newState(more);
        let changes = 0;
        lab.intercept = async (call, answer) => {
          if (changes >= last) return blobRefusal(400, "Killed", "The run is over.");
          if (call.method === "PUT" || call.method === "PATCH") changes++;
          return answer();
        };
        cutOff = await bootstrap(state).then(
          () => false,
          () => true,
        );
        lab.intercept = undefined;
        expect(await open(state).read("a")).toBeUndefined();
        expect((await open(state).provisioner.missing()).length > 0).toBe(cutOff);
        await bootstrap(state);
        expect([await open(state).provisioner.inspect(), await open(state).write("a", "x")]).toEqual([[], true]);
        if (!cutOff) expect(last).toBeGreaterThanOrEqual(5);
      }
    },
  );

  test("lets environments race for one account, each with a container of its own", async () => {
    const state = newState();
    const own = (index: number) => ({ ...state, container: `env-${index % 3}` });
    await times(6, (index) => bootstrap(own(index)));
    expect(await times(3, (index) => open(own(index)).provisioner.inspect())).toEqual([[], [], []]);
  });

  test("gives its creator a role on an account that takes no keys, and waits for the role to work", async () => {
    const state = newState({ use_azuread_auth: true });
    const problem = await problemOf(bootstrap(state, lab.directory.add(newName("ci"), "Contributor")));
    expect(problem).toMatchObject({ code: "azure-denied", hint: expect.stringContaining("az role assignment create") });

    let lag = 4;
    lab.intercept = (call, answer) =>
      call.url.searchParams.get("comp") === "list" && lag-- > 0
        ? blobRefusal(403, "AuthorizationPermissionMismatch", "")
        : answer();
    expect(await bootstrap(state)).toEqual(["role-assignment", "storage-account", "container"]);
    expect(await tofuSettings(open(state))).toMatchObject({ use_azuread_auth: true, resource_group_name: undefined });
  });

  test("adds only the container to an account that someone else made, whose gaps doctor names", async () => {
    const state = newState();
    const account = lab.management.addAccount(state.account, state.resource_group);
    account.properties.allowBlobPublicAccess = true;
    const before = structuredClone(account);
    expect(await bootstrap(state)).toEqual(["container"]);
    expect(account).toEqual(before);
    const codes = (await open(state).provisioner.inspect()).map(({ code }) => code);
    expect(codes).toEqual(["bucket-not-versioned", "bucket-not-private", "bucket-allows-http"]);
  });
});

describe("state that is out of reach never reads as empty", () => {
  test("where the account is in another resource group or subscription", async () => {
    const state = await created();
    const misspelt = await problemOf(open({ ...state, resource_group: "other" }).read("a"));
    expect(misspelt.hint).toBe(`set state.resource_group to ${state.resource_group}`);
    const foreign = lab.management.addAccount(newName(), "state", "00000000-0000-4000-8000-000000000002");
    expect((await problemOf(open(newState({ account: foreign.name })).read("a"))).hint).toContain("state.subscription");
  });

  test("where the caller has no role on blobs and can't get the key", async () => {
    const state = await created();
    const reader = lab.directory.add(newName("reader"), "Reader");
    const problem = await problemOf(open(state, reader).read("a"));
    expect(problem).toMatchObject({ code: "azure-denied", hint: expect.stringContaining(reader.objectId) });
    expect(String(await open(state, lab.planner).read("a"))).toBe("x");
    expect((await problemOf(open(state, lab.planner).write("a", "y"))).hint).toContain("Storage Blob Data Contributor");
  });

  test("where the account's name leads nowhere, and Resource Manager can't be asked", async () => {
    expect((await problemOf(open({ account: newName(), container: "state" }).read("a"))).code).toBe(
      "azure-unreachable",
    );
  });

  test.each([
    ["someone else's 404", { status: 404, body: "<html>Not Found</html>" }, "azure-error"],
    ["a firewall's refusal", blobRefusal(403, "AuthorizationFailure", "Not authorized."), "azure-denied"],
    ["always busy", blobRefusal(503, "ServerBusy", "The server is busy."), "azure-unavailable"],
    ["never sent", "hang", "azure-unreachable"],
    ["never finished", "stall", "azure-unreachable"],
  ])("where the answer is %s", async (_, fault, code) => {
    const store = open(await created(), lab.planner, typeof fault === "string" ? { STACKCTL_AZURE_TIMEOUT: "1" } : {});
    lab.intercept = ({ url }, answer) => (url.pathname === "/state/a" ? fault : answer());
    expect((await problemOf(store.read("a"))).code).toBe(code);
  });

  test("where a listing is some other page", async () => {
    const store = open(await created());
    await store.read("a");
    lab.intercept = () => ({ status: 200, headers: { "content-type": "text/html" }, body: "<html>Sign in</html>" });
    expect((await problemOf(store.list("p/"))).code).toBe("azure-error");
  });
});

test("a key in the environment needs no login, and a wrong one is named", async () => {
  const state = await created();
  const env = lab.labEnv({ ARM_OIDC_TOKEN: "", ARM_ACCESS_KEY: accountKey(state.account) });
  const withKey = (variables = env) =>
    azure.open(azure.configure(state, { root: "", clouds: {} }), connectClouds(variables)({}, "write"), variables);
  expect(String(await withKey().read("a"))).toBe("x");
  expect((await problemOf(withKey({ ...env, ARM_ACCESS_KEY: accountKey("other") }).read("a"))).code).toMatch(
    /^azure-(denied|credentials-invalid)$/,
  );
});

test("a write whose answer was lost knows its own blob, and a listing follows its pages", async () => {
  const store = open(await created());
  let lost = false;
  lab.intercept = async (call, answer) => {
    if (call.url.searchParams.has("prefix")) return answer();
    const reply = await answer();
    if (lost || !isBlobCall(call) || call.method !== "PUT") return reply;
    lost = true;
    return "cut";
  };
  expect([await store.write("p/1", "x", { ifAbsent: true }), lost]).toEqual([true, true]);
  await times(3, (index) => store.write(`p/${index + 2}`, "x"));

  const reader = open(azure.effective(store.config), lab.planner);
  lab.intercept = ({ url }, answer) => {
    if (url.searchParams.has("prefix")) url.searchParams.set("maxresults", "3");
    return answer();
  };
  expect(await reader.list("p/")).toEqual(["p/1", "p/2", "p/3", "p/4"]);
});

test("finds the containers that a misspelt account or container may stand for", async () => {
  const state = await created();
  const byHand = lab.management.addAccount(newName());
  const { neighbours } = open({ ...state, account: newName(), container: "staet" });
  const found = await neighbours.list();
  const real = found.find(({ account }) => account === state.account);
  expect(real).toMatchObject({ container: "state", resourceGroup: state.resource_group });
  expect([await neighbours.mayBeMadeFor(real, ["repository"]), await neighbours.mayBeMadeFor(real, ["other"])]).toEqual(
    [true, false],
  );
  expect(found.find(({ account }) => account === byHand.name)).toMatchObject({
    container: "staet",
    resourceGroup: "state",
  });
});
