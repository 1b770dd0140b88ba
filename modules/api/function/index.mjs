// The Lambda runtime brings the AWS SDK.
import { createHash, randomUUID } from "node:crypto";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { S3 } from "@aws-sdk/client-s3";

const { TABLE, BUCKET } = process.env;
const dynamodb = new DynamoDB();
const s3 = new S3();

export async function handler({ headers, body = "" }) {
  const hash = createHash("sha256")
    .update(headers["x-api-key"] ?? "")
    .digest("hex");
  const known = await dynamodb.getItem({ TableName: TABLE, Key: { id: { S: `key#${hash}` } } });
  if (!known.Item) return { statusCode: 401 };

  const order = randomUUID();
  await dynamodb.putItem({ TableName: TABLE, Item: { id: { S: `order#${order}` }, body: { S: body } } });
  await s3.putObject({ Bucket: BUCKET, Key: `${order}.json`, Body: JSON.stringify({ order, body }) });
  return { statusCode: 201, body: JSON.stringify({ order }) };
}
