/** A stack's id is `<environment>/<name>`, and only the environment may hold slashes. */
export function environmentOf(id: string): string {
  return id.slice(0, Math.max(0, id.lastIndexOf("/")));
}

export function nameOf(id: string): string {
  return id.slice(id.lastIndexOf("/") + 1);
}

/**
 * An id as the name of one file or folder: `dev/app` is `dev.app`. Only the id of a Terragrunt unit, which is a path,
 * has other characters, and those are escaped. A `~` stays, as it starts the suffix of a stack's further folders.
 */
export function fileNameOf(id: string): string {
  return id.replace(/[^\w/~-]/gu, (character) => `+${character.codePointAt(0)?.toString(16)}+`).replaceAll("/", ".");
}

export function idOfFileName(name: string): string {
  return name.replaceAll(".", "/").replace(/\+([\da-f]{1,5})\+/g, (_, hex) => String.fromCodePoint(parseInt(hex, 16)));
}
