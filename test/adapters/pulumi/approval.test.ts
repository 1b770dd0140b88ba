import { expect, test } from "vitest";
import { withSecretInputs } from "../../../src/adapters/pulumi/changes.ts";
import { Masker } from "../../../src/core/masker.ts";
import { Secret, Unknown } from "../../../src/core/values.ts";
import { compare } from "../../../src/engine/records/approval/compare.ts";
import { SecretHasher } from "../../../src/engine/records/approval/secrets.ts";

test("a secret input that changed since its approval is beyond it, though a preview hides the property", async () => {
  const hidden = { address: "db", action: "update", after: { password: new Unknown([], true) } } as const;
  const planned = (password: string) => withSecretInputs([hidden], { password: new Secret(password) });
  const approval = {
    salt: "salt",
    changes: await new SecretHasher("salt").hashSecrets(planned("approved"), new Masker()),
  };
  const beyond = async (password: string) =>
    (await compare(approval, { changes: planned(password) }, new Masker())).differences;
  expect(await beyond("approved")).toEqual([]);
  expect(await beyond("swapped")).toEqual([expect.stringContaining("not the secret value")]);
});
