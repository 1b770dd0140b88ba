// Azurite knows only the accounts that it is told of as it starts, but the lab creates accounts as it goes.
// Loaded ahead of azurite, this makes it know every name, with the key that `accountKey` gives.
const { createHash } = require("node:crypto");

const { default: AccountDataStore } = require(`${process.cwd()}/node_modules/azurite/dist/src/common/AccountDataStore`);

AccountDataStore.prototype.getAccount = (name) => ({ name, key1: createHash("sha512").update(name).digest() });
