import { environmentOf } from "../core/ids.ts";
import type { Writer, WrittenFile } from "./written-files.ts";

export interface Reader extends Writer {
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
export type Sight =
  { readonly sees: "repository" } | { readonly sees: "written" | "replaced"; readonly file: WrittenFile };

const REPOSITORY: Sight = { sees: "repository" };

/**
 * Which version of a written file a stack sees. Its own comes first, then that of a stack that it depends on, then
 * that of another module in its environment. Any other is hidden from it, so that prod never takes dev's password.
 */
export function sightOf(reader: Reader, versions: readonly WrittenFile[], now: InRepository): Sight {
  const newestFirst = versions.toSorted((a, b) => (b.delivered?.at ?? 0) - (a.delivered?.at ?? 0));
  const last = newestFirst.find(({ delivered }) => delivered !== undefined);
  const shown = shownAmong(newestFirst, now.content);
  // Otherwise a person, or git, has changed or removed the file since.
  const untouched = shown !== undefined;

  const current = newestFirst.filter((file) => {
    // A change to a file of the user's ends when that file is edited or committed.
    if (file.replaced !== undefined) return file.delivered === undefined || (untouched && !now.committed);
    // An edit is to the version that the repository showed. With none shown, the user's own file wins.
    return untouched || (last === undefined ? now.content === undefined : file !== last);
  });
  const own = current.find(({ writer }) => writer.id === reader.id);
  if (own) return own === shown && now.committed ? REPOSITORY : { sees: "written", file: own };
  if (!untouched && last?.writer.id === reader.id) return REPOSITORY;

  const beside = ({ writer }: WrittenFile): boolean => environmentOf(writer.id) === environmentOf(reader.id);
  const otherCode = ({ writer }: WrittenFile): boolean => !isTwin(reader, writer);
  const visible =
    newestFirst.find((file) => reader.dependencies.has(file.writer.id) && (beside(file) || otherCode(file))) ??
    newestFirst.find((file) => beside(file) && otherCode(file));
  if (visible && current.includes(visible)) {
    return visible === shown && now.committed ? REPOSITORY : { sees: "written", file: visible };
  }
  // A password that a person has changed is still that of the stack which wrote it.
  const editedForAnother = !untouched && !now.committed && last?.content !== undefined && last.replaced === undefined;
  if (editedForAnother && last !== visible && isTwin(reader, last.writer)) return { sees: "replaced", file: last };
  if (!untouched || !current.includes(shown) || (now.committed && !isTwin(reader, shown.writer))) return REPOSITORY;
  return { sees: "replaced", file: shown };
}

/** The version that the repository has, given the hash of its file. */
export function shownAmong(versions: readonly WrittenFile[], content: string | undefined): WrittenFile | undefined {
  const delivered = versions
    .filter((file) => file.delivered)
    .sort((a, b) => (b.delivered?.at ?? 0) - (a.delivered?.at ?? 0));
  if (content === undefined) return delivered[0]?.delivered?.content === undefined ? delivered[0] : undefined;
  return (
    delivered.find((file) => file.delivered?.content === content) ?? versions.find((file) => file.content === content)
  );
}

/** Whether two stacks run the same code, and so write the same paths. */
export function isTwin(a: Writer, b: Writer): boolean {
  const nameOf = ({ id }: Writer): string => id.slice(id.lastIndexOf("/") + 1);
  return a.source === b.source || nameOf(a) === nameOf(b);
}
