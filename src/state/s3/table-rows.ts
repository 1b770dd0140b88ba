import { isDeepStrictEqual } from "node:util";
import { notCreated } from "../../bootstrap/inspect.ts";
import type { Action } from "../../clouds/aws/errors.ts";
import { mapEntries } from "../../core/values.ts";
import { onError } from "../../host/expected.ts";
import type { LockPlace } from "../locks.ts";
import type { BackendServices } from "./services.ts";

const NO_TABLE = "ResourceNotFoundException";
const REFUSED = "ConditionalCheckFailedException";

/** The lock table's rows for one bucket. As in OpenTofu, the id of an object's row is `BUCKET/KEY`. */
export interface Rows {
  /** Undefined also where the table doesn't exist. */
  get(key: string): Promise<Readonly<Record<string, string>> | undefined>;
  /** With `ifAbsent`, false if the row was there. */
  put(key: string, row: Readonly<Record<string, string>>, options?: { ifAbsent?: boolean }): Promise<boolean>;
  /** With `info`, only if the row still has that `Info`. */
  remove(key: string, info?: string): Promise<void>;
}

export function tableRows({ backend, dynamodb }: BackendServices): Rows {
  const TableName = backend.lockTable;
  const action = (name: string): Action => ({ permission: `dynamodb:${name}`, resource: `the table ${TableName}` });
  const idOf = (key: string): { LockID: { S: string } } => ({ LockID: { S: `${backend.bucket}/${key}` } });
  return {
    async get(key) {
      const found = await dynamodb.call(action("GetItem"), (client) =>
        client.getItem({ TableName, Key: idOf(key), ConsistentRead: true }).catch(onError([NO_TABLE], undefined)),
      );
      return found?.Item && mapEntries(found.Item, (attribute) => attribute.S ?? "");
    },
    async put(key, row, options) {
      const Item = { ...mapEntries(row, (S) => ({ S })), ...idOf(key) };
      const ConditionExpression = options?.ifAbsent ? "attribute_not_exists(LockID)" : undefined;
      const outcome = await dynamodb.call(action("PutItem"), (client, repeated) =>
        client
          .putItem({ TableName, Item, ConditionExpression })
          .then(() => "written", onError([REFUSED], repeated ? "perhaps ours" : "taken"))
          .catch(onError([NO_TABLE], "no table")),
      );
      if (outcome === "no table") throw notCreated(`the lock table ${TableName}`);
      if (outcome !== "perhaps ours") return outcome === "written";
      return isDeepStrictEqual(await this.get(key), { ...row, LockID: Item.LockID.S });
    },
    async remove(key, info) {
      const condition = info && {
        ConditionExpression: "Info = :info",
        ExpressionAttributeValues: { ":info": { S: info } },
      };
      await dynamodb.call(action("DeleteItem"), (client) =>
        client.deleteItem({ TableName, Key: idOf(key), ...condition }).catch(onError([NO_TABLE, REFUSED], undefined)),
      );
    },
  };
}

export function tableLocks(rows: Rows): LockPlace {
  return {
    take: (key, record) => rows.put(key, { Info: record }, { ifAbsent: true }),
    async find(key) {
      const row = await rows.get(key);
      return row && { record: row.Info ?? "", release: () => rows.remove(key, row.Info) };
    },
  };
}
