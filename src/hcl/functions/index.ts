import { nearest } from "../../core/diagnostics.ts";
import { type HclError, invalid } from "../errors.ts";
import type { HclFunction } from "../scope.ts";
import { COLLECTION_FUNCTIONS } from "./collections.ts";
import { CONVERSION_FUNCTIONS } from "./conversions.ts";
import { CRYPTO_FUNCTIONS } from "./crypto.ts";
import { ENCODING_FUNCTIONS } from "./encoding.ts";
import { FILE_FUNCTIONS } from "./files.ts";
import { FORMAT_FUNCTIONS } from "./format.ts";
import { NETWORK_FUNCTIONS } from "./network.ts";
import { NUMBER_FUNCTIONS } from "./numeric.ts";
import { REGEX_FUNCTIONS } from "./regex.ts";
import { STRING_FUNCTIONS } from "./strings.ts";
import { TIME_FUNCTIONS } from "./time.ts";

const FUNCTIONS: ReadonlyMap<string, HclFunction> = new Map(
  [
    COLLECTION_FUNCTIONS,
    CONVERSION_FUNCTIONS,
    CRYPTO_FUNCTIONS,
    ENCODING_FUNCTIONS,
    FILE_FUNCTIONS,
    FORMAT_FUNCTIONS,
    NETWORK_FUNCTIONS,
    NUMBER_FUNCTIONS,
    REGEX_FUNCTIONS,
    STRING_FUNCTIONS,
    TIME_FUNCTIONS,
  ].flatMap((table) => Object.entries(table)),
);

/** One of OpenTofu's functions. `try` and `can` take expressions and not values, so they are the evaluator's own. */
export function builtIn(name: string): HclFunction | undefined {
  return FUNCTIONS.get(name.startsWith("core::") ? name.slice("core::".length) : name);
}

export function noFunction(name: string): HclError {
  const near = nearest(name, FUNCTIONS.keys());
  return invalid(`there is no function "${name}"`, { hint: near && `did you mean "${near}"?` });
}
