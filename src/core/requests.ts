import type { Value } from "./values.ts";

/** I/O that an expression needs. Paths are relative to the project's root. */
export type Request =
  /** One output of a stack, or with no key the map of all of them. */
  | { readonly kind: "output"; readonly stack: string; readonly key?: string }
  /** Answered with null when the variable is not set. */
  | { readonly kind: "getenv"; readonly name: string }
  | { readonly kind: "file"; readonly path: string }
  | SecretRequest;

/** A look-up in a secret store. It is made with the credentials of `environment`. */
export interface SecretRequest {
  readonly kind: "secret";
  /** The function that was called: `sops`, whose argument is a path, or one of a cloud's. */
  readonly store: string;
  readonly args: readonly string[];
  readonly environment: string;
  /** Set if state can't be read without this secret. Even a command that skips other secrets then reads it. */
  readonly required?: boolean;
}

export type ReadSecret = (request: SecretRequest) => Promise<Value>;

/** Answers a request. It may throw a `Failure` with no position, which the asker points at its expression. */
export type Fulfil = (request: Request) => Promise<Value>;
