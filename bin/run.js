#!/usr/bin/env node
// Loads the bundle's chunks with the bytecode that the build saved, which Node 20 does not do by itself.
const { readFileSync } = require("node:fs");
const Module = require("node:module");
const { join } = require("node:path");
const { Script } = require("node:vm");

function load(name) {
  if (!name.startsWith("./")) return require(name);
  const filename = join(__dirname, "../dist/lib", name);
  // Node's own cache, because oclif requires main.js for its commands.
  if (!require.cache[filename]) {
    const chunk = Object.assign(new Module(filename), { filename, loaded: true });
    // V8 ignores bytecode from another version of Node, and compiles the source.
    const cachedData = readFileSync(`${filename}.bytecode`);
    const script = new Script(Module.wrap(readFileSync(filename, "utf8")), { filename, cachedData });
    script.runInThisContext()(chunk.exports, load, chunk, filename);
    require.cache[filename] = chunk;
  }
  return require.cache[filename].exports;
}

// Libraries use `require.resolve` and the like.
Object.assign(load, require);

load("./main.js").main(process.argv.slice(2));
