import fc from "fast-check";
import { expect, test } from "vitest";
import { Masker } from "../../src/core/masker.ts";
import { Secret, type Value } from "../../src/core/values.ts";

function maskerOf(...secrets: Value[]) {
  const masker = new Masker();
  masker.add(secrets.map((secret) => new Secret(secret)));
  return masker;
}

test("a secret is masked as tools quote and encode it", () => {
  const secret = 'p@ss "w<o>rd" ${x}/é';
  const masker = maskerOf(secret);
  const forms = [
    secret,
    JSON.stringify(secret).slice(1, -1),
    encodeURIComponent(secret),
    new URLSearchParams({ a: secret }).toString().slice(2),
    Buffer.from(secret).toString("base64"),
  ];
  for (const form of forms) expect(masker.mask(`[${form}]`)).toBe("[(secret)]");
  for (const prefix of ["u:", "us:", "use:"]) {
    expect(masker.mask(Buffer.from(prefix + secret).toString("base64"))).toContain("(secret)");
  }
});

test("the lines of a secret are masked when a tool indents them", () => {
  const masker = maskerOf({ key: "first line\r\nsecond line\n" });
  expect(masker.mask("  + first line\n  + second line\n")).toBe("  + (secret)\n  + (secret)\n");
});

test("secrets that overlap leave nothing of either", () => {
  expect(maskerOf("abcdef", "defghi").mask("<abcdefghi>")).toBe("<(secret)>");
});

test("only secret leaves are learnt, and only strings that hold one are concealed", () => {
  const masker = new Masker();
  masker.add({ open: "visible", hidden: new Secret("hunter2") });
  expect(JSON.stringify(masker.conceal(["visible", "db://hunter2@host"]))).toBe('["visible","(secret)"]');
});

test("a stream is masked the same wherever it is cut", () => {
  const text = (maxLength: number, minLength = 0) =>
    fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength, maxLength });
  fc.assert(
    fc.property(
      fc.array(text(7, 4), { minLength: 1, maxLength: 3 }),
      fc.array(text(9), { maxLength: 12 }),
      (secrets, pieces) => {
        const masker = maskerOf(...secrets);
        const stream = masker.stream();
        const masked = pieces.map((piece) => stream.push(piece)).join("") + stream.end();
        expect(masked).toBe(masker.mask(pieces.join("")));
        for (const secret of secrets) expect(masked).not.toContain(secret);
      },
    ),
    { seed: 4, numRuns: 500 },
  );
});
