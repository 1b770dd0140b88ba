import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { BACKENDS } from "../../src/state/registry.ts";

test.each(BACKENDS)("the backend $name runs the contract suite, and names only settings that it has", (backend) => {
  expect(readdirSync(`test/state/${backend.name}`).join()).toMatch(/\bcontract(\.lab)?\.test\.ts/);
  const named = [...Object.keys(backend.required), backend.impliedBy ?? []].flat();
  expect(Object.keys(backend.settings.shape)).toEqual(expect.arrayContaining(named));
  const others = BACKENDS.filter((other) => other !== backend);
  expect(others.map(({ pulumi }) => pulumi.scheme)).not.toContain(backend.pulumi.scheme);
  expect(others.flatMap(({ impliedBy }) => impliedBy ?? [])).not.toContain(backend.impliedBy);
});
