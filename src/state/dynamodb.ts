import { isDeepStrictEqual } from "node:util";
import { failure } from "../core/diagnostics.ts";
import { mapEntries } from "../core/values.ts";
import type { BackendServices } from "../host/aws/backend-services.ts";
import type { Action } from "../host/aws/errors.ts";
import { onError } from "../host/expected.ts";
import type { LockPlace } from "./locks.ts";
import type { LockTable } from "./store.ts";

const NO_TABLE = "ResourceNotFoundException";
const REFUSED = "ConditionalCheckFailedException";

/** The lock table, and stackctl's own locks in it. Their rows are laid out as OpenTofu's are. */
export function lockTable({ backend, dynamodb }: BackendServices): { table: LockTable; locks: LockPlace } {
  const TableName = backend.lockTable;
  const action = (name: string): Action => ({ permission: `dynamodb:${name}`, resource: `the table ${TableName}` });
  const keyOf = (lockId: string): { LockID: { S: string } } => ({ LockID: { S: lockId } });

  const remove = async (lockId: string, info?: string): Promise<void> => {
    const condition = info && {
      ConditionExpression: "Info = :info",
      ExpressionAttributeValues: { ":info": { S: info } },
    };
    await dynamodb.call(action("DeleteItem"), (client) =>
      client.deleteItem({ TableName, Key: keyOf(lockId), ...condition }).catch(onError([NO_TABLE, REFUSED], undefined)),
    );
  };

  const table: LockTable = {
    async get(lockId) {
      const found = await dynamodb.call(action("GetItem"), (client) =>
        client.getItem({ TableName, Key: keyOf(lockId), ConsistentRead: true }).catch(onError([NO_TABLE], undefined)),
      );
      return found?.Item && mapEntries(found.Item, (attribute) => attribute.S ?? "");
    },
    async put(lockId, row, options) {
      const Item = { ...mapEntries(row, (S) => ({ S })), ...keyOf(lockId) };
      const ConditionExpression = options?.ifAbsent ? "attribute_not_exists(LockID)" : undefined;
      const outcome = await dynamodb.call(action("PutItem"), (client, repeated) =>
        client
          .putItem({ TableName, Item, ConditionExpression })
          .then(() => "written", onError([REFUSED], repeated ? "perhaps ours" : "taken"))
          .catch(onError([NO_TABLE], "no table")),
      );
      if (outcome === "no table") {
        throw failure("backend-missing", `the lock table ${TableName} does not exist`, {
          hint: "run `stackctl bootstrap`",
        });
      }
      if (outcome !== "perhaps ours") return outcome === "written";
      return isDeepStrictEqual(await table.get(lockId), { ...row, LockID: lockId });
    },
    remove: (lockId) => remove(lockId),
  };

  const lockId = (key: string): string => `${backend.bucket}/${key}`;
  const locks: LockPlace = {
    take: (key, record) => table.put(lockId(key), { Info: record }, { ifAbsent: true }),
    async find(key) {
      const row = await table.get(lockId(key));
      return row && { record: row.Info ?? "", release: () => remove(lockId(key), row.Info) };
    },
  };
  return { table, locks };
}
