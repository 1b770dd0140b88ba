/** The nearest valid name for a stack, a template or a folder. */
export function identifier(name: string): string {
  return (
    name
      .normalize("NFD")
      .replace(/\p{M}/gu, "")
      .replace(/[^\w-]+/g, "-")
      .replace(/^[-_]+/, "") || "unnamed"
  );
}

/** The name, numbered if it is taken. It is taken from then on. */
export function unique(name: string, taken: Set<string>): string {
  let free = name;
  for (let copy = 2; taken.has(free); copy++) free = `${name}-${copy}`;
  taken.add(free);
  return free;
}
