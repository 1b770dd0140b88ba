import { execa } from "execa";
import { expect, test } from "vitest";
import { labEnv } from "../support/lab.ts";

const resource = (type: string, after: object | null) => ({ address: `${type}.x`, type, change: { after } });
const deployment = (image: string) => ({ spec: { template: { spec: { containers: [{ image }] } } } });

test("the example's policy objects to what it names, and to nothing else", async () => {
  const input = {
    stack: { environment: "prod" },
    changes: [
      { address: "a", action: "replace" },
      { address: "b", action: "update" },
    ],
    plan: {
      resource_changes: [
        resource("aws_cloudwatch_log_group", { retention_in_days: 0 }),
        resource("aws_cloudwatch_log_group", null),
        resource("aws_s3_bucket_public_access_block", {
          block_public_acls: false,
          block_public_policy: true,
          skip_destroy: false,
        }),
      ],
      objects: ["shop", "registry:5000/shop:1", "shop:1.2.3-alpine", "shop@sha256:0a"].map(deployment),
    },
  };
  const conftest = execa({ env: labEnv(), extendEnv: false, input: JSON.stringify(input) });
  const { stdout } = await conftest`conftest test --namespace shop --no-fail --parser json --output json -`;
  const [{ failures, warnings }] = JSON.parse(stdout);
  expect(failures.map(({ msg }) => msg).sort()).toEqual([
    "aws_cloudwatch_log_group.x would keep its logs for ever",
    "aws_s3_bucket_public_access_block.x must keep block_public_acls on",
    "the image registry:5000/shop:1 needs an exact version or a digest",
    "the image shop needs an exact version or a digest",
  ]);
  expect(warnings.map(({ msg }) => msg)).toEqual(["a will be replaced in prod"]);
});
