import { createHash } from "node:crypto";
import { CRC32C } from "@google-cloud/storage";
import { type Call, Refusal, type Reply, type Route } from "./api.ts";
import type { Bucket, Buckets, StoredObject } from "./buckets.ts";

/** What a client may say of an object that it writes. */
interface Attributes {
  readonly name?: string;
  readonly contentType?: string;
  readonly md5Hash?: string;
  readonly crc32c?: string;
  readonly metadata?: Readonly<Record<string, string>>;
}

const OBJECT = "/storage/v1/b/([^/]+)/o/([^/]+)";

/** Stands in for the objects of Cloud Storage: the JSON API without resumable uploads, and the XML API's download. */
export class Objects {
  /** The most entries on one page of a listing. */
  pageSize = 1000;
  #generation = Date.now() * 1000;

  constructor(private readonly buckets: Buckets) {}

  readonly routes: readonly Route[] = [
    [/^POST \/upload\/storage\/v1\/b\/([^/]+)\/o$/, (call, bucket) => this.#upload(call, bucket)],
    [/^GET \/storage\/v1\/b\/([^/]+)\/o$/, (call, bucket) => this.#list(call, bucket)],
    [
      new RegExp(`^GET (?:/download)?${OBJECT}$`),
      (call, bucket, name) => this.#get(call, bucket, name, call.query.get("alt") === "media"),
    ],
    [new RegExp(`^DELETE ${OBJECT}$`), (call, bucket, name) => this.#delete(call, bucket, name)],
    [
      new RegExp(`^POST ${OBJECT}/rewriteTo/b/([^/]+)/o/([^/]+)$`),
      (call, bucket, name, toBucket, toName) => {
        const { content, resource } = this.#live(call, "get", bucket, name).object;
        const copy = this.#put(call, toBucket, { ...resource, name: toName }, content);
        const size = String(content.length);
        const done = { done: true, objectSize: size, totalBytesRewritten: size };
        return { body: { kind: "storage#rewriteResponse", ...done, resource: copy } };
      },
    ],
    [/^GET \/(?!v1\/|storage\/)([^/]+)\/(.+)$/, (call, bucket, name) => this.#get(call, bucket, name, true)],
  ];

  #bucket(call: Call, verb: string, bucket: string, name: string): Bucket {
    const found = this.buckets.named(bucket);
    call.authorise(`storage.objects.${verb}`, `${bucket}/${name}`);
    return found;
  }

  #live(call: Call, verb: string, bucketName: string, name: string): { bucket: Bucket; object: StoredObject } {
    const bucket = this.#bucket(call, verb, bucketName, name);
    const object = bucket.objects.get(name);
    if (object === undefined) throw new Refusal(404, "notFound", `No such object: ${bucketName}/${name}`);
    return { bucket, object };
  }

  #get(call: Call, bucket: string, name: string, media: boolean): Reply {
    const { content, resource } = this.#live(call, "get", bucket, name).object;
    if (!media) return { body: resource };
    const headers = {
      "content-type": resource.contentType,
      "last-modified": new Date(resource.updated).toUTCString(),
      "x-goog-generation": resource.generation,
      "x-goog-metageneration": resource.metageneration,
      "x-goog-stored-content-encoding": "identity",
      "x-goog-hash": `crc32c=${resource.crc32c},md5=${resource.md5Hash}`,
    };
    return { headers, body: content };
  }

  #delete(call: Call, bucketName: string, name: string): Reply {
    const { bucket, object } = this.#live(call, "delete", bucketName, name);
    checkGeneration(call, object.resource.generation);
    retire(bucket, name);
    return { status: 204 };
  }

  #upload(call: Call, bucket: string): Reply {
    const boundary = /boundary="?([^";]+)/.exec(call.headers["content-type"] ?? "")?.[1];
    if (call.query.get("uploadType") !== "multipart" || boundary === undefined) {
      throw new Refusal(501, "notImplemented", "The lab takes only multipart uploads.");
    }
    const parts = `\r\n${call.body.toString("latin1")}`.split(`\r\n--${boundary}`).slice(1, -1);
    const [attributes, content] = parts.map((part) => Buffer.from(part.slice(part.indexOf("\r\n\r\n") + 4), "latin1"));
    if (!attributes || !content) throw new Refusal(400, "invalid", "The upload needs two parts.");
    const given: Attributes = JSON.parse(attributes.toString());
    return { body: this.#put(call, bucket, { ...given, name: given.name ?? String(call.query.get("name")) }, content) };
  }

  #put(call: Call, bucketName: string, given: Attributes & { name: string }, content: Buffer): object {
    const { name, metadata, contentType = "application/octet-stream" } = given;
    const bucket = this.#bucket(call, "create", bucketName, name);
    const crc32c = new CRC32C();
    crc32c.update(content);
    const hashes = { md5Hash: createHash("md5").update(content).digest("base64"), crc32c: crc32c.toString() };
    if ((given.md5Hash ?? hashes.md5Hash) !== hashes.md5Hash || (given.crc32c ?? hashes.crc32c) !== hashes.crc32c) {
      throw new Refusal(400, "invalid", "The provided hash doesn't match the calculated one.");
    }
    checkGeneration(call, bucket.objects.get(name)?.resource.generation ?? "0");
    const key = call.query.get("kmsKeyName") ?? bucket.resource.encryption?.defaultKmsKeyName;
    this.buckets.checkKey(bucket.resource, key);
    const updated = new Date().toISOString();
    const resource = {
      kind: "storage#object",
      bucket: bucketName,
      name,
      generation: String(++this.#generation),
      metageneration: "1",
      size: String(content.length),
      contentType,
      timeCreated: updated,
      updated,
      metadata,
      kmsKeyName: key && `${key}/cryptoKeyVersions/1`,
      ...hashes,
    };
    retire(bucket, name);
    bucket.objects.set(name, { resource, content });
    return resource;
  }

  #list(call: Call, bucketName: string): Reply {
    const [prefix = "", delimiter, after = ""] = ["prefix", "delimiter", "pageToken"].map(
      (name) => call.query.get(name) || undefined,
    );
    const { objects } = this.#bucket(call, "list", bucketName, prefix);
    const folderOf = (name: string): string | undefined => {
      const end = delimiter ? name.indexOf(delimiter, prefix.length) : -1;
      return end === -1 ? undefined : name.slice(0, end + 1);
    };
    const names = [...objects.keys()].filter((name) => name.startsWith(prefix));
    const rest = [...new Set(names.map((name) => folderOf(name) ?? name))].filter((name) => name > after).sort();
    const page = rest.slice(0, Math.min(Number(call.query.get("maxResults")) || Infinity, this.pageSize));
    const items = page.filter((name) => !folderOf(name)).map((name) => objects.get(name)?.resource);
    const prefixes = page.filter(folderOf);
    const body = {
      kind: "storage#objects",
      items: items.length > 0 ? items : undefined,
      prefixes: prefixes.length > 0 ? prefixes : undefined,
      nextPageToken: rest.length > page.length ? page.at(-1) : undefined,
    };
    return { body };
  }
}

function checkGeneration({ query }: Call, generation: string): void {
  if ((query.get("ifGenerationMatch") ?? generation) === generation) return;
  throw new Refusal(412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.");
}

function retire({ objects, noncurrent, resource }: Bucket, name: string): void {
  const object = objects.get(name);
  if (object && resource.versioning?.enabled) noncurrent.push(object);
  objects.delete(name);
}
