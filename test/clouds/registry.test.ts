import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { CLOUDS } from "../../src/clouds/registry.ts";

describe.each(CLOUDS)("the cloud $name", (cloud) => {
  const { account, role, planRole } = cloud.keys;
  const set = (env) => Object.values(env).filter((value) => value !== undefined);

  test("runs the contract suite, and names only settings that it has", () => {
    expect(readdirSync(`test/clouds/${cloud.name}`).join()).toMatch(/\bcontract(\.lab)?\.test\.ts/);
    expect(Object.keys(cloud.settings.shape)).toEqual(expect.arrayContaining([account, role, planRole]));
  });

  test("does nothing for a project that does not use it", async () => {
    const identity = cloud.connect({})({}, "write");
    await identity.confirmAccount();
    expect(set(await identity.toolEnv(undefined, "/nonexistent"))).toEqual([]);
    expect(await identity.sopsEnv?.("sops: {age: []}", {})).toBeUndefined();
    expect(set((await cloud.pulumiEnv?.({}, "/nonexistent")) ?? {})).toEqual([]);
    expect(set(cloud.ci.matrixFields({}))).toEqual([]);
    expect(await cloud.ci.github.renew({})).toBeUndefined();
    expect(cloud.namesIdentity({})).toBe(false);
    if (cloud !== CLOUDS[0]) expect(cloud.target({})).toBeUndefined();
  });

  test("has one identity for equal settings, and another for plans where there is a plan role", () => {
    const identityOf = cloud.connect({});
    const settings = { [account]: "a", [role]: "deploy", [planRole]: "plan" };
    expect(identityOf({ ...settings }, "write")).toBe(identityOf(settings, "write"));
    expect(identityOf(settings, "read")).not.toBe(identityOf(settings, "write"));
    expect(cloud.target(settings)).toMatchObject({ [account]: "a" });
    expect(cloud.target(settings)).toEqual(cloud.target({ [account]: "a" }));
  });

  test("shares no function, scheme, token or matrix field with another", () => {
    const names = ({ secrets, keyService, ci }, all = { [account]: "a", [role]: "r", [planRole]: "p" }) => [
      keyService.scheme,
      ...Object.keys({ ...secrets, ...ci.gitlab.idTokens([]), ...ci.matrixFields(all) }),
    ];
    const taken = CLOUDS.filter((other) => other !== cloud).flatMap((other) => names(other));
    expect(names(cloud).filter((name) => taken.includes(name))).toEqual([]);
  });
});
