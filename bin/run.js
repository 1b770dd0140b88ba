#!/usr/bin/env node
const { main } = await import("../dist/lib/main.js");
await main(process.argv.slice(2));
