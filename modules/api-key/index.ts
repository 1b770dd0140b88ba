import type { DynamoDB } from "@aws-sdk/client-dynamodb";
import * as pulumi from "@pulumi/pulumi";

// Pulumi serialises a dynamic provider, so its code loads modules where it uses them.
function dynamodb(): DynamoDB {
  return new (require("@aws-sdk/client-dynamodb").DynamoDB)();
}

/** A random key. The table holds only its hash, which is what the API looks up. */
const provider: pulumi.dynamic.ResourceProvider = {
  async create({ table }) {
    const crypto = require("node:crypto");
    const key = crypto.randomBytes(32).toString("hex");
    const id = `key#${crypto.createHash("sha256").update(key).digest("hex")}`;
    await dynamodb().putItem({ TableName: table, Item: { id: { S: id } } });
    return { id, outs: { table, key } };
  },
  async read(id, props) {
    const { Item } = await dynamodb().getItem({ TableName: props.table, Key: { id: { S: id } }, ConsistentRead: true });
    return Item ? { id, props } : { id: "" };
  },
  async diff(_id, olds, news) {
    return olds.table === news.table ? { changes: false } : { changes: true, replaces: ["table"] };
  },
  async delete(id, { table }) {
    await dynamodb().deleteItem({ TableName: table, Key: { id: { S: id } } });
  },
};

class ApiKey extends pulumi.dynamic.Resource {
  declare readonly key: pulumi.Output<string>;

  constructor(name: string, table: string) {
    super(provider, name, { table, key: undefined }, { additionalSecretOutputs: ["key"] });
  }
}

export const { id, key } = new ApiKey("clients", new pulumi.Config().require("table"));
