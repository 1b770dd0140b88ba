/** A stack's id is `<environment>/<name>`, and only the environment may hold slashes. */
export function environmentOf(id: string): string {
  return id.slice(0, Math.max(0, id.lastIndexOf("/")));
}

export function nameOf(id: string): string {
  return id.slice(id.lastIndexOf("/") + 1);
}
