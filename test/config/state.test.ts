import { expect, test } from "vitest";
import { errorsOf, load } from "./project.ts";

async function stateOf(text: string) {
  const { project } = await load({ "live/dev/env.yaml": text });
  return project.environments.get("dev")!.state();
}

test.each([
  ["state: {bucket: abc}", "s3"],
  ["aws: {region: r}\ngoogle: {project: shop}\nstate: {bucket: abc}", "s3"],
  ["google: {project: shop}\nstate: {backend: s3, bucket: abc}", "s3"],
  ["state: {backend: gcs, bucket: abc}", "gcs"],
  ["state: {backend: local, bucket: abc, lock: s3}", "local"],
])("%j chooses the backend %s", async (text, kind) => {
  expect((await stateOf(text)).backend.kind).toBe(kind);
});

test.each([
  ["google: {project: shop}\nstate: {bucket: abc}", /^missing-key live.dev.env.yaml:2:17 .*backend: gcs/],
  ["state:\n  backend: gcs\n  bucket: abc\n  lock: s3", /^unknown-key live.dev.env.yaml:4:3 .*lock/],
  ["state:\n  backend: gcs\n  bucket: Upper", /^invalid-value live.dev.env.yaml:3:11 .*lower-case/],
  ["state:\n  bucket: s3://abc", /^invalid-value live.dev.env.yaml:2:11 .*name alone/],
  ["state:\n  backend: gcs\n  bucket: abc\n  kms_key: alias/a", /^invalid-value live.dev.env.yaml:4:12 .*cryptoKeys/],
])("%j is refused at its line", async (text, error) => {
  expect(await errorsOf(stateOf(text))).toEqual([expect.stringMatching(error)]);
});
