#!/usr/bin/env node
// Node 22.8 and later keep what they compile. Their default folder is under /tmp, where another user could plant code.
const { HOME, XDG_CACHE_HOME } = process.env;
const caches = XDG_CACHE_HOME || (HOME && `${HOME}/.cache`);
if (caches) require("node:module").enableCompileCache?.(`${caches}/stackctl/compile`);

require("../dist/lib/main.js").main(process.argv.slice(2));
