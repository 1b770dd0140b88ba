import { expect, test } from "vitest";
import { withSecretInputs } from "../../../src/adapters/pulumi/changes.ts";
import { Masker } from "../../../src/core/masker.ts";
import { Secret, Unknown } from "../../../src/core/values.ts";
import { beyond, sealChanges } from "../../../src/engine/within.ts";

test("a secret input that changed since its approval is beyond it, though a preview hides the property", () => {
  const hidden = { address: "db", action: "update", after: { password: new Unknown([], true) } } as const;
  const planned = (password: string) => withSecretInputs([hidden], { password: new Secret(password) });
  const approval = { salt: "salt", changes: sealChanges(planned("approved"), "salt", new Masker()) };
  expect(beyond(approval, planned("approved"), new Masker())).toEqual([]);
  expect(beyond(approval, planned("swapped"), new Masker())).toEqual([expect.stringContaining("not the secret value")]);
});
