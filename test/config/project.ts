import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { CLOUDS } from "../../src/clouds/registry.ts";
import { loadProject } from "../../src/config/load.ts";
import { Failure, failure, suggest } from "../../src/core/diagnostics.ts";
import { toPlain } from "../../src/core/json.ts";
import { field, isMap, markSecret, redact } from "../../src/core/values.ts";
import { BACKENDS } from "../../src/state/registry.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

export const TOOLS = [
  {
    name: "tofu",
    locating: ["state_key"],
    settings: z.strictObject({
      binary: z.string().optional().describe("The program."),
      state_key: z.string().optional(),
      var_files: z.array(z.string()).optional(),
      encryption: z.strictObject({ passphrase: z.string().min(16) }).optional(),
    }),
  },
  {
    name: "kubectl",
    locating: [],
    settings: z
      .strictObject({
        context: z.string().optional(),
        kubeconfig: z.string().optional(),
        wait: z.boolean().optional(),
        inventory: z.union([z.string(), z.record(z.string(), z.unknown())]).optional(),
      })
      .refine((block) => block.context ?? block.kubeconfig, "set context or kubeconfig"),
  },
];

export const MEMBERS = { tools: TOOLS, clouds: CLOUDS, backends: BACKENDS };

export const HEAD = "version: 1\nproject: shop\n";

/** A project with a `dev` environment, unless `files` say otherwise. It records every request and secret. */
export async function load(files, world: any = {}) {
  const root = await tempDir();
  const all = { "stackctl.yaml": HEAD, "live/dev/env.yaml": "", ...files };
  await writeFiles(root, Object.fromEntries(Object.entries(all).filter(([, text]) => text !== undefined)) as any);
  return open(root, world);
}

export async function open(root, world: any = {}) {
  const requests: any[] = [];
  const secrets: any[] = [];
  const fulfil = async (request) => {
    requests.push(request);
    if (request.kind === "getenv") return world.env?.[request.name] ?? null;
    if (request.kind !== "file") return markSecret(world.secrets[request.args[0]]);
    return readFile(join(root, request.path), "utf8").catch(() => {
      throw failure("missing-file", `no file ${request.path}`);
    });
  };
  const project = await loadProject({ root, ...MEMBERS, fulfil, onSecret: (secret) => secrets.push(secret) });
  return { root, project, requests, secrets, stack: (id) => project.stacks.get(id.includes("/") ? id : `dev/${id}`)! };
}

/** Answers for outputs as the engine does, from maps by stack id. */
export const outputsFrom =
  (byStack = {}) =>
  async ({ stack, key }: any) => {
    const all = byStack[stack];
    if (key === undefined || !isMap(all)) return all;
    if (field(all, key) !== undefined) return all[key];
    throw failure("unknown-output", `${stack} has no output "${key}"`, { hint: suggest(key, Object.keys(all)) });
  };

export const acceptAll = async () => true;
export const shown = (value): any => toPlain(redact(value));
export const inputsOf = async (stack, outputs = {}) => shown(await stack.view(outputsFrom(outputs)).inputs(undefined));

export async function problemsOf(work: Promise<unknown>) {
  const thrown = await work.then(
    () => new Error("it did not fail"),
    (reason) => reason,
  );
  if (!(thrown instanceof Failure)) throw thrown;
  return thrown.diagnostics;
}

/** Each problem on one line: `code file:line:column message [hint]`. */
export async function errorsOf(work: Promise<unknown>) {
  return (await problemsOf(work)).map(
    ({ code, at, message, hint }) =>
      `${code} ${at ? `${at.file}:${at.line}:${at.column} ` : ""}${message}${hint ? ` [${hint}]` : ""}`,
  );
}
