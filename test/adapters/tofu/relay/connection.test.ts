import { afterEach, expect, it, vi } from "vitest";
import { Connection } from "../../../../src/adapters/tofu/relay/connection.ts";

const HERE = { cwd: "/work", env: { REGION: "east" } };
afterEach(() => vi.useRealTimers());

async function after(...methods: string[]) {
  const started: any[] = [];
  const connection = new Connection(() => {
    started.push({ place: HERE, call: async () => {}, stop: vi.fn() });
    return started.at(-1);
  });
  const call = (name: string) =>
    connection.call({ ":path": `/tfplugin5.Provider/${name}` }, Buffer.of(), new AbortController().signal);
  for (const name of methods) await call(name);
  return { connection, started, call };
}

it("gives up a process that has only validated, and gets another if it calls again", async () => {
  const { connection, started, call } = await after("PrepareProviderConfig", "ValidateResourceTypeConfig");
  expect(connection.giveUp({ ...HERE, env: { REGION: "west" } })).toBeUndefined();
  const busy = call("ValidateDataSourceConfig");
  expect(connection.giveUp(HERE)).toBeUndefined();
  await busy;
  expect([connection.giveUp(HERE), connection.giveUp(HERE)]).toEqual([started[0], undefined]);
  await call("ValidateDataSourceConfig");
  expect(started).toHaveLength(2);
});

it.each([
  ["PrepareProviderConfig"],
  ["PrepareProviderConfig", "Configure", "ValidateResourceTypeConfig"],
  ["ValidateResourceTypeConfig", "Configure"],
])("keeps a process that is or may yet be configured: %s %s", async (...methods) => {
  expect((await after(...methods)).connection.giveUp(HERE)).toBeUndefined();
});

it("stops an idle process only if it is unconfigured and still its own", async () => {
  vi.useFakeTimers();
  const [idle, configured, given] = await Promise.all(
    ["CallFunction", "Configure", "ValidateResourceTypeConfig"].map((method) => after(method)),
  );
  given.connection.giveUp(HERE);
  vi.runAllTimers();
  expect([idle, configured, given].map(({ started }) => started[0].stop.mock.calls.length)).toEqual([1, 0, 0]);
});

it("starts no process just to stop it", async () => {
  expect((await after("Stop")).started).toEqual([]);
});
