// Node loads this ahead of azurite, in the folder where that is installed.
const { createHash } = require("node:crypto");

const installed = require("node:module").createRequire(`${process.cwd()}/`);

// Azurite loads its telemetry library even with telemetry off. That is slow, and fails on Node 24.
require.cache[installed.resolve("applicationinsights")] = { loaded: true, exports: {} };

// Azurite knows only the accounts that it is told of as it starts, but the lab creates accounts as it goes. This makes
// it know every name, with the key that `accountKey` gives.
const { default: AccountDataStore } = installed("azurite/dist/src/common/AccountDataStore");
AccountDataStore.prototype.getAccount = (name) => ({ name, key1: createHash("sha512").update(name).digest() });
