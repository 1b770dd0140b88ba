import { setTimeout as sleep } from "node:timers/promises";
import { failure } from "../../core/diagnostics.ts";
import { onError } from "../../host/expected.ts";
import type { BackendServices } from "./services.ts";

const ACTIVE_WITHIN_MS = 300_000;

/** Whether the lock table exists and can be used. */
export async function tableReady({ backend, dynamodb }: BackendServices): Promise<boolean> {
  const TableName = backend.lockTable;
  const found = await dynamodb.call(
    { permission: "dynamodb:DescribeTable", resource: `the table ${TableName}` },
    (db) => db.describeTable({ TableName }).catch(onError(["ResourceNotFoundException"], undefined)),
  );
  const table = found?.Table;
  if (table === undefined || table.TableStatus === "CREATING") return false;
  if (table.TableStatus !== "ACTIVE" && table.TableStatus !== "UPDATING") {
    throw failure("lock-table-unusable", `the lock table ${TableName} can't be used: it is ${table.TableStatus}`, {
      hint: "wait until it is active or gone, or choose another state.lock_table",
    });
  }
  const keys = table.KeySchema?.map(({ AttributeName }) => AttributeName).join(", ");
  const type = table.AttributeDefinitions?.find(({ AttributeName }) => AttributeName === keys)?.AttributeType;
  if (keys === "LockID" && type === "S") return true;
  throw failure("lock-table-unusable", `the table ${TableName} is not a lock table: its key is not the string LockID`, {
    hint: "choose another state.lock_table",
  });
}

export async function createTable(services: BackendServices): Promise<void> {
  const TableName = services.backend.lockTable;
  await services.dynamodb.call({ permission: "dynamodb:CreateTable", resource: `the table ${TableName}` }, (db) =>
    db
      .createTable({
        TableName,
        BillingMode: "PAY_PER_REQUEST",
        KeySchema: [{ AttributeName: "LockID", KeyType: "HASH" }],
        AttributeDefinitions: [{ AttributeName: "LockID", AttributeType: "S" }],
      })
      .catch(onError(["ResourceInUseException"], undefined)),
  );
  const deadline = Date.now() + ACTIVE_WITHIN_MS;
  while (!(await tableReady(services))) {
    if (Date.now() > deadline) {
      throw failure("lock-table-unusable", `the lock table ${TableName} is still being created`, {
        hint: "run the command again in a few minutes",
      });
    }
    await sleep(500);
  }
}
