import { Secret, Unknown, type Value } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { listOf, ofKind } from "../kinds.ts";
import { marked, unknownFrom, unmarked } from "../marks.ts";
import type { HclFunction } from "../scope.ts";
import { setOf } from "../sets.ts";
import { asBool, asList, asMap, asNumber, asString, uniform } from "../types.ts";
import { define, type FunctionTable } from "./define.ts";

function conversion(parameter: "any" | "outer", convert: (value: Value) => Value): HclFunction {
  return define([parameter], ([value]) => (value === null ? null : convert(value)));
}

export const CONVERSION_FUNCTIONS: FunctionTable = {
  tobool: conversion("any", asBool),
  tolist: conversion("outer", (value) => listOf(uniform(asList(value)))),
  tomap: conversion("outer", (value) => ofKind("map", uniform(asMap(value)))),
  tonumber: conversion("any", asNumber),
  toset: conversion("any", (value) => setOf(uniform(asList(value)))),
  tostring: conversion("any", asString),

  ephemeralasnull: define(["raw"], ([value]) => value),
  issensitive: define(["raw"], ([value]) =>
    value instanceof Unknown ? unknownFrom([value]) : value instanceof Secret,
  ),
  nonsensitive: define(["raw"], ([value]) =>
    value instanceof Secret || value instanceof Unknown ? unmarked(value) : value,
  ),
  sensitive: define(["raw"], ([value]) => marked(value)),

  list: () => {
    throw invalid("list() was removed in Terraform 0.15", { hint: "write tolist([…])" });
  },
  map: () => {
    throw invalid("map() was removed in Terraform 0.15", { hint: "write tomap({…})" });
  },
};
