import { relative } from "node:path";
import { Secret } from "../../core/values.ts";
import { digestMatches, digestValue, sha256 } from "../../host/hashing.ts";
import type { FileHashes } from "../../snapshot/stack-view.ts";
import type { SourceDigests } from "../../state/digests.ts";
import type { Stack } from "../model/stack.ts";

export const SCHEME = 2;

type Reading = "source" | "beforeRuns" | "asItStands";

/** A stack's source at one moment, from which each of its digests can be had. */
export class Source {
  private constructor(
    readonly files: readonly FileHashes[],
    private readonly base: (path: string) => string,
    private readonly revisions: readonly string[],
  ) {}

  static async of(stack: Stack): Promise<Source> {
    const { listed } = await stack.files.current();
    const [files, revisions] = await Promise.all([stack.files.contents(listed.source), stack.config.revisions()]);
    const lines = Object.entries(revisions).map(([address, revision]) => `\0${address}\0${revision}`);
    return new Source(
      files.filter(({ ignored }) => !ignored),
      await baseOf(stack),
      lines,
    );
  }

  /** The source as release 0.1 saw it: with the files that git ignores, and with no revisions. */
  static async ofFirstRelease(stack: Stack): Promise<Source> {
    const { listed } = await stack.files.current();
    const files = await stack.files.contents((listed.firstRelease ?? listed).source);
    return new Source(files, await baseOf(stack), []);
  }

  /** The same for every stack and checkout that runs the same code. */
  digest(reading: Reading = "source"): string {
    return `sha256:${digestFiles(this.files, (file) => file[reading], this.base, this.revisions)}`;
  }

  /** The digests by which it may be known. Whether a file that a run wrote counts depends on the checkout. */
  names(): string[] {
    const plain = this.files.every(
      ({ source, beforeRuns, asItStands }) => source === asItStands && source === beforeRuns,
    );
    const readings = plain ? (["source"] as const) : (["source", "beforeRuns", "asItStands"] as const);
    return [...new Set(readings.map((reading) => this.digest(reading)))];
  }

  /** With the files that have been written since, and with no other change. */
  withWritten(later: Source): Source {
    const written = later.files.filter(({ source, asItStands }) => source !== asItStands);
    const files = new Map(this.files.map((file) => [file.path, file]));
    for (const file of written) files.set(file.path, { ...file, source: files.get(file.path)?.source });
    return new Source([...files.values()], this.base, this.revisions);
  }

  async stored(salt: () => Promise<string>): Promise<SourceDigests> {
    const [source, whole] = [this.digest(), this.digest("asItStands")];
    const withWritten = whole === source ? undefined : await digestValue(new Secret(whole), salt);
    return { scheme: SCHEME, source, with_written: withWritten };
  }

  async matches({ source, with_written }: SourceDigests): Promise<boolean> {
    const names = this.names();
    if (names.includes(source)) return true;
    return with_written !== undefined && this.standsAs({ source, with_written });
  }

  /** Whether the repository holds the very files that it held then, written ones included. */
  async standsAs({ source, with_written }: SourceDigests): Promise<boolean> {
    const whole = this.digest("asItStands");
    return with_written === undefined ? whole === source : digestMatches(new Secret(whole), with_written);
  }
}

export function digestFiles(
  files: readonly FileHashes[],
  hashOf: (file: FileHashes) => string | undefined,
  base: (path: string) => string,
  more: readonly string[] = [],
): string {
  const lines = files.flatMap((file) =>
    hashOf(file) ? `${relative(base(file.path), file.path)}\0${hashOf(file)}` : [],
  );
  return sha256([...lines, ...more].sort().join("\0"));
}

/** `reads` of a remote source lie in the project, at no fixed distance from the download. */
async function baseOf(stack: Stack): Promise<(path: string) => string> {
  const { dir, tree } = await stack.config.folder();
  const { root } = stack.context;
  return tree === stack.context.tree() ? () => dir : (path) => (path.startsWith(tree) ? dir : root);
}
