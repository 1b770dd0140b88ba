import picomatch from "picomatch";

/** The flags that lift a guard. */
export interface Permissions {
  /** Ids, environments or globs of stacks that may start with no state. */
  readonly allowNew?: readonly string[];
  /** Exact ids. */
  readonly allowDestroy?: readonly string[];
  /** Exact ids of stacks that may go on, though a killed tool may have made more than their state holds. */
  readonly acknowledge?: readonly string[];
  /** The reason for applying what the promotion gate would stop. */
  readonly skipGate?: string;
}

export function allowsNew({ allowNew = [] }: Permissions, id: string): boolean {
  return allowNew.some((pattern) => id.startsWith(`${pattern}/`) || picomatch.isMatch(id, pattern, { bash: true }));
}

export function allowsDestroy({ allowDestroy = [] }: Permissions, id: string): boolean {
  return allowDestroy.includes(id);
}
