import fc from "fast-check";
import { expect, test } from "vitest";
import { Failure } from "../../../src/core/diagnostics.ts";
import { isRemote, parseAddress, shownAddress } from "../../../src/host/sources/address.ts";
import { newestMatch } from "../../../src/host/sources/versions.ts";

const git = (url, ref = "HEAD") => ({ kind: "git", url, ref });
const registry = (host, module, version) => ({ kind: "registry", host, module, version });

test.each([
  ["git::https://example.com/a.git//x/./y/?ref=v1+b&depth=1", git("https://example.com/a.git", "v1+b"), "x/y"],
  ["git::file:///srv/a b//x", git("file:///srv/a b"), "x"],
  ["git::ssh://git@example.com:2222/a.git?ref=feature/x", git("ssh://git@example.com:2222/a.git", "feature/x"), ""],
  ["git::ssh://git@example.com:org/a.git", git("git@example.com:org/a.git"), ""],
  ["git@example.com:org/a.git//x", git("git@example.com:org/a.git"), "x"],
  ["git::git@example.com:org/a.git", git("git@example.com:org/a.git"), ""],
  ["github.com/org/a/x//y?ref=main", git("https://github.com/org/a.git", "main"), "x/y"],
  ["gitlab.com/org/group/a.git//x", git("https://gitlab.com/org/group/a.git"), "x"],
  [
    "git::https://u:p%40ss@example.com/a",
    { ...git("https://example.com/a"), login: { user: "u", password: "p@ss" } },
    "",
  ],
  ["org/vpc/aws//modules/x?version=~> 5.0", registry("registry.opentofu.org", "org/vpc/aws", "~> 5.0"), "modules/x"],
  ["tfr:///org/vpc/aws?version=1.0.0", registry("registry.opentofu.org", "org/vpc/aws", "1.0.0"), ""],
  ["tfr://Example.com:8443/org/vpc/aws//x?version=1", registry("example.com:8443", "org/vpc/aws", "1"), "x"],
  [
    "https://example.com/get//*?sig=a%2Bb&archive=tgz",
    { kind: "web", url: "https://example.com/get?sig=a%2Bb", format: "tar" },
    "*",
  ],
])("%s is understood", (address, origin, subfolder) => {
  expect(isRemote(address)).toBe(true);
  const parsed = parseAddress(address);
  expect([parsed.origin, parsed.subfolder.join("/")]).toEqual([origin, subfolder]);
});

test.each(["modules/a/b", "./a/b/c?version=1", "../shared", "modules//vpc", "modules/github.com/x", "a@b", "."])(
  "%s is a folder",
  (source) => {
    expect(isRemote(source)).toBe(false);
  },
);

test.each([
  "git::--upload-pack=x",
  "git::ssh://-oProxyCommand=x/a",
  "git::ext::sh -c x",
  "git::../beside",
  "git::https://example.com/a?ref=--upload-pack=x",
  "git::https://example.com/a?ref=a:refs/heads/b",
  "git::https://example.com/a?ref=",
  "git::https://example.com/a?ref=v1//x",
  "git::https://example.com/a?tag=v1",
  "git::https://example.com/a//x/../../y",
  "git::https://example.com/a\n",
  "git::ssh://git@example.com/a?sshkey=SECRET",
  "git::ssh://git:SECRET@example.com/a",
  "git::https://u:SECRET/SECRET@example.com/a",
  "git::https://u:SECRET?SECRET@example.com/a",
  "git::https://u:SECRET#SECRET@example.com/a",
  "https://SECRET@example.com/a.git",
  "s3::https://example.com/a.zip?aws_access_key_secret=SECRET",
  "tfr:///org/vpc/aws",
])("%j is refused, with no credential in the message", (address) => {
  expect(() => parseAddress(address)).toThrow(Failure);
  expect(() => parseAddress(address)).not.toThrow(/SECRET/);
});

test("an address is shown without credentials, and otherwise as it is", () => {
  expect(shownAddress("git::https://u:p@example.com/a//x?token=t&ref=v1")).toBe("git::https://example.com/a//x?ref=v1");
  for (const plain of [
    "git::ssh://git@example.com:22/a?ref=a@1",
    "git@example.com:a",
    "git::https://example.com:8443/a//@x?ref=a@1",
    "modules/a",
  ]) {
    expect(shownAddress(plain)).toBe(plain);
  }
});

test("any text is an address or a diagnostic", () => {
  const piece = fc.constantFrom(
    ..."git:: https:// ssh:// tfr:// github.com/ a - / // .. ? ref= version= & @ : % # [ .zip".split(" "),
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 10 }), (pieces) => {
      try {
        const { origin, subfolder } = parseAddress(pieces.join(""));
        return !subfolder.includes("..") && !(origin.kind === "git" && [origin.url[0], origin.ref[0]].includes("-"));
      } catch (thrown) {
        return thrown instanceof Failure;
      }
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test.each([
  ["1.2.0", "1.2.0"],
  ["= v1.2", "1.2.0"],
  ["~> 1.2.0", "1.2.9"],
  ["~> 1.2", "1.10.0"],
  [">= 1.0, < 2, != 1.10.0", "1.2.9"],
  [">= 1", "2.0.0"],
  ["3.0.0-rc.1", "3.0.0-rc.1"],
  ["> 2", undefined],
])("the constraint %s picks %s", (constraint, version) => {
  expect(newestMatch(["1.2.0", "1.10.0", "junk", "1.2.9", "2.0.0", "3.0.0-rc.1"], constraint)).toBe(version);
});
