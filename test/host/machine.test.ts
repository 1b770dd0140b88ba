import { expect, it } from "vitest";
import { parallelismFor } from "../../src/host/machine.ts";

it.each([
  [2, 24, 4],
  [8, 3, 4],
  [8, 0.5, 1],
  [64, 256, 16],
])("%d cores and %d GB of free memory run %d stacks at once", (cores, gigabytes, stacks) => {
  expect(parallelismFor(cores, gigabytes * 2 ** 30)).toBe(stacks);
});
