import { existsSync, lstatSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ValueMap } from "../../src/core/values.ts";
import { DataDir } from "../../src/host/data-dir.ts";
import { Git } from "../../src/host/git.ts";
import { Checkout } from "../../src/snapshot/checkout.ts";
import type { Needs } from "../../src/snapshot/needs.ts";
import { StackCopy } from "../../src/snapshot/work-copy.ts";
import { project } from "../support/cli.ts";
import { tempDir } from "../support/lab.ts";

export interface StackOptions extends Partial<Pick<Needs, "folders" | "named" | "written" | "counted" | "texts">> {
  id?: string;
  source?: string;
  dependencies?: string[];
  generated?: ValueMap;
  toolFiles?: RegExp;
}

export const read = (...path: string[]) =>
  existsSync(join(...path)) ? readFileSync(join(...path), "utf8") : undefined;
export const isLink = (...path: string[]) => lstatSync(join(...path)).isSymbolicLink();

/** A tree of files, and runs over it with no engine and no tool. Paths in options are relative to its root. */
export function tree(files: Record<string, string>) {
  const repo = project(files);
  const { root } = repo;

  function describe({ id = "dev/app", source = "modules/app", dependencies = [], texts = [], ...rest }: StackOptions) {
    const paths = (list: readonly string[] = []) => list.map((path) => join(root, path));
    const needs: Needs = {
      ...{
        dir: join(root, source),
        tree: root,
        projectTree: root,
        texts,
        mayBeSecret: [],
        counted: paths(rest.counted),
      },
      ...{ folders: paths(rest.folders), named: paths(rest.named), written: paths(rest.written) },
    };
    return { needs, reader: { id, source, dependencies: new Set(dependencies) } };
  }

  /** Takes the snapshot of a run of these stacks. */
  async function run(...stacks: StackOptions[]) {
    const checkout = new Checkout({ root, data: new DataDir(root), git: new Git(root, repo.env) });
    await checkout.freeze(async (keep) => stacks.map((stack) => keep(describe(stack).needs)));
    await checkout.repository.commit();

    async function copy(options: StackOptions = stacks[0]!) {
      const { needs, reader } = describe(options);
      while (await checkout.absorbWrites(needs, reader));
      const view = await checkout.view(needs, reader);
      const place = { workDir: join(root, ".stackctl/work", reader.id.replace("/", ".")), privateDir: tempDir() };
      mkdirSync(place.workDir, { recursive: true });
      const made = new StackCopy(view.plan!, {
        ...place,
        generated: options.generated ?? {},
        toolFiles: options.toolFiles,
      });
      const writer = { id: reader.id, source: reader.source };
      const deliver = (byHand = false) => checkout.deliver(made, { writer, visibilities: view.visibilities, byHand });
      return Object.assign(made, place, { view, writer, deliver });
    }
    return { checkout, copy };
  }

  /** A stack's files as a command that runs no tool sees them. */
  function view(options: StackOptions) {
    const { needs, reader } = describe(options);
    return new Checkout({ root, data: new DataDir(root), git: new Git(root, repo.env) }).view(needs, reader);
  }

  return { ...repo, run, view, copy: async (options: StackOptions = {}) => (await run(options)).copy() };
}
