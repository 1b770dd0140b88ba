import { type Failure, failure, type Position } from "../core/diagnostics.ts";

/** Far above what real files need, and low enough that a runaway expression is refused in a second or two. */
export const LIMITS = {
  /** Characters in a file or a string. */
  text: 32 * 1024 * 1024,
  /** Levels of blocks, brackets and operators in a file, and of lists and maps in a value. */
  depth: 400,
  /** Items in a value, nested ones too. */
  items: 2_000_000,
  /** Rounds of all the loops in one expression. */
  rounds: 1_000_000,
  /** Digits of a number on either side of its point. */
  digits: 4000,
} as const;

const WHAT: Readonly<Record<keyof typeof LIMITS, string>> = {
  text: "characters",
  depth: "levels of nesting",
  items: "items",
  rounds: "rounds of loops",
  digits: "digits",
};

export function pastLimit(limit: keyof typeof LIMITS, at?: Position): Failure {
  const message = `this has more than ${LIMITS[limit].toLocaleString("en-US")} ${WHAT[limit]}`;
  return failure("limit-exceeded", message, { at, hint: "make it smaller, or split it" });
}
