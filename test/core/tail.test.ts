import fc from "fast-check";
import { expect, test } from "vitest";
import { Tail } from "../../src/core/tail.ts";

test("it is the end of the whole text, however that was cut", () => {
  fc.assert(
    fc.property(fc.array(fc.string()), fc.integer({ min: 1, max: 30 }), (pieces, length) => {
      const tail = new Tail(length);
      for (const piece of pieces) tail.push(piece);
      expect(tail.text()).toBe(pieces.join("").slice(-length));
    }),
    { seed: 1 },
  );
});
