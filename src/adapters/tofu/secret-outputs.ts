import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readIfThere } from "../../host/files.ts";
import { sha256 } from "../../host/hashing.ts";
import { blocksOf, type Configuration, modulesOf } from "./code/configuration.ts";
import { contentOrigins, Scope } from "./code/flow.ts";
import { attribute, lineAt } from "./code/syntax.ts";
import { isAbout, type ToolError } from "./messages.ts";

export function isUnmarkedOutput({ summary }: ToolError): boolean {
  return summary === "Output refers to sensitive values";
}

/**
 * The outputs that derive from secret inputs, and so must be marked sensitive. Reading the code finds most of them. The
 * tool names the rest when it refuses a plan, and we remember those until the code changes.
 */
export class SecretOutputs {
  private constructor(
    readonly names: Set<string>,
    private readonly code: Configuration,
    private readonly memory?: { readonly file: string; readonly digest: string },
  ) {}

  static async find(code: Configuration, secretInputs: readonly string[], workDir: string): Promise<SecretOutputs> {
    if (secretInputs.length === 0) return new SecretOutputs(new Set(), code);
    const root = new Scope(code);
    const derived = [...blocksOf(code, "output")].flatMap(([name, { body }]) => {
      const value = attribute(body, "value");
      const origins = value && contentOrigins(root, value);
      return secretInputs.some((input) => origins?.has(input)) ? [name] : [];
    });
    // Only the structure goes into the digest, because the text of a generated file may be secret.
    const shape = modulesOf(code).map(({ files }) =>
      files.map(({ name, blocks }) => [name, blocks.map(({ labels, end }) => [labels, end])]),
    );
    const digest = sha256(JSON.stringify([secretInputs, shape]));
    const file = join(workDir, "secret-outputs");
    const [remembered, ...learnt] = readIfThere(file)?.toString().split("\n") ?? [];
    return new SecretOutputs(new Set([...derived, ...(remembered === digest ? learnt : [])]), code, { file, digest });
  }

  /** Whether the errors named an output that is not marked yet. */
  async learn(errors: readonly ToolError[]): Promise<boolean> {
    if (this.memory === undefined) return false;
    const { dir, files } = this.code;
    const before = this.names.size;
    for (const error of errors.filter(isUnmarkedOutput)) {
      const file = files.find(({ name }) => isAbout(error, dir, dir, name));
      const line = error.place?.line ?? 0;
      const block = file?.blocks.findLast(({ type, start }) => type === "output" && lineAt(file.text, start) <= line);
      if (block?.labels[0] !== undefined) this.names.add(block.labels[0]);
    }
    if (this.names.size === before) return false;
    await writeFile(this.memory.file, [this.memory.digest, ...this.names].join("\n"));
    return true;
  }
}
