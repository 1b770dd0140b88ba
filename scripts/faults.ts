// Runs every case of the fault test, of which `npm test` takes a sample. An argument keeps those whose name it matches.
import { spawnSync } from "node:child_process";

const args = [
  "node_modules/vitest/vitest.mjs",
  "run",
  "test/scenarios/faults.lab.test.ts",
  "--disable-console-intercept",
];
const env = { ...process.env, FAULT_CASES: process.argv[2] ?? "." };
process.exit(spawnSync(process.execPath, args, { stdio: "inherit", env }).status ?? 1);
