import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";

export const settings = { passphrase: "correct horse" };

export function program(source: string, { folder = "module", name = "app", project = "" } = {}) {
  return {
    [`${folder}/Pulumi.yaml`]: `name: ${name}\nruntime: nodejs\n${project}`,
    [`${folder}/package.json`]: "{}",
    [`${folder}/index.ts`]: `import * as pulumi from "@pulumi/pulumi";\nconst config = new pulumi.Config();\n${source}`,
  };
}

/** Plans and applies in one session. */
export async function deploy(rig, options, mode = "normal") {
  const session = await rig.session(options);
  const plan = await session.plan(mode);
  expect(plan.kind).toBe("applicable");
  return { plan, applied: await session.apply(plan) };
}

/** Applies with no preview, which halves the cost where a test is not about the plan. */
export async function applyOnly(rig, options) {
  return (await rig.session(options)).apply({ kind: "applicable", mode: "normal", changes: [] });
}

export function actions({ changes }) {
  return changes.map(({ action, address }) => `${action} ${address}`);
}

/** The text of every file under a folder, by path. Links are not followed. */
export function filesIn(dir: string): Record<string, string> {
  const entries = readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
    const path = join(dir, entry.name);
    if (entry.isDirectory()) return Object.entries(filesIn(path));
    return entry.isFile() ? [[path, readFileSync(path, "utf8")]] : [];
  });
  return Object.fromEntries(entries);
}

export async function contentsOf(store) {
  const keys = await store.list("shop/");
  const digest = async (key) =>
    `${key} ${createHash("sha256")
      .update(await store.read(key))
      .digest("hex")}`;
  return Promise.all(keys.map(digest));
}

export async function problemOf(work: Promise<unknown>) {
  const thrown = await work.then(
    () => expect.fail("expected a failure"),
    (reason) => reason,
  );
  if (!thrown.diagnostics) throw thrown;
  return thrown.diagnostics[0];
}
