import { lstatSync, realpathSync } from "node:fs";
import { relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { error, Failure } from "../../core/diagnostics.ts";
import { field } from "../../core/values.ts";
import { isFile, statOf } from "../../host/files.ts";
import type { ResolvedStack, WorkCopy } from "../contract/index.ts";
import { addressOf, type Properties, SIGNATURE } from "./checkpoint.ts";
import type { ResourceState } from "./events.ts";

const ARCHIVE = "0def7320c3a5731c473e5ecbe6d01bc7";

/** Checks the archives that the program really made, in case we could not find their paths in its code. */
export class Archives {
  /** The address of a resource that holds each archived path of the work copy. */
  readonly #archived: ReadonlyMap<string, string>;

  constructor(
    resources: readonly ResourceState[],
    cwd: string,
    private readonly copy: WorkCopy,
  ) {
    this.#archived = new Map(
      resources.flatMap(({ urn, inputs }) => pathsIn(inputs).map((path) => [resolve(cwd, path), addressOf(urn)])),
    );
  }

  /** The work copy has only a link to each folder that we didn't find, and Pulumi silently skips such links. */
  refuseIncomplete(when: "planned" | "applied", stack: ResolvedStack): void {
    const problems = [...this.#archived].flatMap(([path, address]) => {
      const skipped = this.copy.linksIn(path).filter((link) => this.#hidesFolder(link));
      if (skipped.length === 0) return [];
      const lacks = skipped.includes(path) ? "all of its files" : skipped.map((link) => this.#shown(link)).join(", ");
      const outcome = when === "planned" ? `would lack ${lacks}` : `was deployed without ${lacks}`;
      const message = `the archive of ${this.#shown(path)} in ${address} ${outcome}: the program's code doesn't tell that path`;
      const hint = `add \`${this.#readsLine(path)}\` to the stack${when === "applied" ? ", and apply it again" : ""}`;
      return error("pulumi-short-archive", message, { at: stack.positionOf(["source"]), hint });
    });
    if (problems.length > 0) throw new Failure(problems);
  }

  /** An archive of a folder behind a link is complete, but a change in that folder would go unnoticed. */
  notes(): string[] {
    return [...this.#archived].flatMap(([path]) => {
      const original = this.copy.original(path);
      const isInstalled = original.split(sep).includes("node_modules");
      if (original === path || isInstalled || !statOf(original) || realpathSync(path) !== realpathSync(original))
        return [];
      return `${this.#shown(path)} is archived, but doesn't count as source: add \`${this.#readsLine(path)}\``;
    });
  }

  /** The program may have put a real folder in the link's place. */
  #hidesFolder(link: string): boolean {
    const [here, original] = [link, this.copy.original(link)].map((path) => lstatSync(path, { throwIfNoEntry: false }));
    return Boolean(here?.isSymbolicLink() && original?.isDirectory());
  }

  #shown(path: string): string {
    const { copy } = this;
    return relative(copy.original(copy.projectDir), copy.original(path)) || ".";
  }

  #readsLine(path: string): string {
    const pattern = this.#shown(path).replace(/[*?[\]{}()!]/g, "\\$&");
    const glob = isFile(path) ? pattern : `${pattern}/**`;
    return `reads: [${JSON.stringify(glob)}]`;
  }
}

function pathsIn(data: unknown): string[] {
  if (typeof data !== "object" || data === null) return [];
  const object = data as Properties;
  if (field(object, SIGNATURE) === ARCHIVE) {
    const { path, uri } = object;
    if (typeof path === "string" && path !== "") return [path];
    if (typeof uri === "string" && uri.startsWith("file:///")) return [fileURLToPath(uri)];
  }
  return Object.values(object).flatMap(pathsIn);
}
