import { environmentOf, nameOf } from "../core/ids.ts";
import type { WritingStack, WrittenFile } from "./written-files.ts";

export interface ReadingStack extends WritingStack {
  /** The stacks that it depends on, at any depth. */
  readonly dependencies: ReadonlySet<string>;
}

/** What the repository has at a path that stacks have written. */
export interface InRepository {
  /** The hash of the file. Undefined where there is none. */
  readonly content: string | undefined;
  readonly committed: boolean;
}

/** A stack sees the repository's file, one that a stack wrote, or what was there before a stack wrote it. */
export type Visibility =
  { readonly sees: "repository" } | { readonly sees: "written" | "replaced"; readonly file: WrittenFile };

const REPOSITORY: Visibility = { sees: "repository" };

/**
 * Which version of a written file a stack sees. Its own comes first, then that of a stack that it depends on, then
 * that of another module in its environment. Any other is hidden from it, so that prod never takes dev's password.
 */
export function visibilityOf(reader: ReadingStack, versions: readonly WrittenFile[], now: InRepository): Visibility {
  const newestFirst = versions.toSorted((a, b) => (b.delivered?.at ?? 0) - (a.delivered?.at ?? 0));
  const last = newestFirst.find(({ delivered }) => delivered !== undefined);
  const shown = versionInRepository(newestFirst, now.content);
  // If the repository has none of the stacks' versions, a person or git has changed or removed the file.
  const untouched = shown !== undefined;

  const current = newestFirst.filter((file) => {
    // A stack's change to a user's file is dropped once that file is edited or committed.
    if (file.replaced !== undefined) return file.delivered === undefined || (untouched && !now.committed);
    // An edit replaces the version that was delivered last. If none was delivered, the user's own file wins.
    return untouched || (last === undefined ? now.content === undefined : file !== last);
  });
  const own = current.find(({ writer }) => writer.id === reader.id);
  if (own) return own === shown && now.committed ? REPOSITORY : { sees: "written", file: own };
  if (!untouched && last?.writer.id === reader.id) return REPOSITORY;

  const beside = ({ writer }: WrittenFile): boolean => environmentOf(writer.id) === environmentOf(reader.id);
  const otherCode = ({ writer }: WrittenFile): boolean => !runsSameCode(reader, writer);
  const visible =
    newestFirst.find((file) => reader.dependencies.has(file.writer.id) && (beside(file) || otherCode(file))) ??
    newestFirst.find((file) => beside(file) && otherCode(file));
  if (visible && current.includes(visible)) {
    return visible === shown && now.committed ? REPOSITORY : { sees: "written", file: visible };
  }
  // A file that a person has edited, such as a password, still belongs to the stack that wrote it.
  const editedForAnother = !untouched && !now.committed && last?.content !== undefined && last.replaced === undefined;
  if (editedForAnother && last !== visible && runsSameCode(reader, last.writer))
    return { sees: "replaced", file: last };
  if (!untouched || !current.includes(shown) || (now.committed && !runsSameCode(reader, shown.writer)))
    return REPOSITORY;
  return { sees: "replaced", file: shown };
}

/** The version that the repository has, given the hash of its file. */
export function versionInRepository(
  versions: readonly WrittenFile[],
  content: string | undefined,
): WrittenFile | undefined {
  const delivered = versions
    .filter((file) => file.delivered)
    .sort((a, b) => (b.delivered?.at ?? 0) - (a.delivered?.at ?? 0));
  if (content === undefined) return delivered[0]?.delivered?.content === undefined ? delivered[0] : undefined;
  return (
    delivered.find((file) => file.delivered?.content === content) ?? versions.find((file) => file.content === content)
  );
}

/** Whether two stacks run the same code, and so write the same paths. */
export function runsSameCode(a: WritingStack, b: WritingStack): boolean {
  return a.source === b.source || nameOf(a.id) === nameOf(b.id);
}
