import { Numeral } from "../../core/values.ts";

const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/;
const FALSE = /^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/;
const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[bB][01]+|0[oO][0-7]+|0[0-7]*|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

/**
 * What kubectl makes of an unquoted scalar. Its parser, go-yaml 2, follows neither YAML 1.1 nor 1.2 exactly: `0644`
 * and `0o644` are octal and `yes` is true, but `1:30` and dates are strings. Undefined for what JSON can't hold.
 */
export function resolveScalar(text: string): null | boolean | string | Numeral | undefined {
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (NOT_FINITE.test(text)) return undefined;
  if (!/^[-+.\d]/.test(text)) return text;

  const digits = text.startsWith(".") ? text.replace(/(?<=\d)_(?=\d)/g, "") : text.replaceAll("_", "");
  const [, sign, magnitude] = INTEGER.exec(digits) ?? [];
  if (magnitude !== undefined) {
    const integer = BigInt(magnitude.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1n : 1n);
    if (integer >= -(2n ** 63n) && integer < 2n ** (sign === "" ? 64n : 63n)) return Numeral.of(integer);
  }
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Numeral.of(Number(digits)) : text;
}
