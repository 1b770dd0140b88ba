import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const FIVE_MINUTES = 300_000;

export default defineConfig({
  // vitest keeps each file's last duration here, and starts the longest first. With no record, the largest goes first.
  cacheDir: "dist/vitest",
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/isolate.ts",
    testTimeout: FIVE_MINUTES,
    hookTimeout: FIVE_MINUTES,
    teardownTimeout: 60_000,
    // Tests spend much of their time waiting on tools, so one worker more than cores keeps the cores busy.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
  },
});
