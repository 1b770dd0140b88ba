import { once } from "../../../src/core/once.ts";
import { minio, newBackend } from "../../support/backend.ts";
import { forward, serve } from "../../support/http.ts";
import { labEnv } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";
import { storeContract } from "../contract.ts";

const sharedMinio = once(minio);

storeContract("MinIO", async () => {
  const { endpoint, env } = await sharedMinio();
  return { state: { backend: "s3", bucket: newBackend().bucket, lock: "s3", endpoint }, env };
});

for (const lock of ["dynamodb", "both"]) {
  storeContract(
    `moto with the lock ${lock}`,
    async () => {
      const { endpoint } = await moto();
      // moto checks a condition and writes in two steps, so its races are put in a row, as S3 and DynamoDB do.
      let last = Promise.resolve({});
      let between = (answer) => answer();
      const proxy = await serve((call) => {
        last = last.then(() => between(() => forward(call, endpoint)));
        return last;
      });
      return {
        state: { backend: "s3", bucket: newBackend().bucket, lock },
        env: labEnv({ AWS_ENDPOINT_URL: proxy.url }),
        intercept: (given) => {
          between = given;
        },
      };
    },
    { faults: lock === "both" },
  );
}
