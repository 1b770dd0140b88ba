import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { configText, writeConfig } from "../../clouds/aws/tool-config.ts";
import { diagnosticsOf } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { PulumiObjects } from "../store.ts";

const PROFILE = "stackctl-relay";

type Answer = readonly [status: number, body?: string | Buffer];

const TOP = ".pulumi/";
/** Pulumi requires these fields, but ignores their values. */
const ETAG = '"0"';
const MODIFIED = new Date(0);
const NOT_FOUND = problem(404, "NoSuchKey", "there is no such object");

/** The variables that point Pulumi at the server on that port. */
export async function loopbackEnv(port: number, token: string, env: Env, privateDir: string): Promise<Env> {
  const profiles = { [PROFILE]: { aws_access_key_id: token, aws_secret_access_key: "unused" } };
  const options = `endpoint=http://127.0.0.1:${port}&s3ForcePathStyle=true&region=us-east-1&profile=${PROFILE}`;
  const file = await writeConfig(join(privateDir, "aws-config-relay"), configText(env), profiles);
  return { AWS_CONFIG_FILE: file, PULUMI_BACKEND_URL: `s3://${PROFILE}?${options}` };
}

/** Serves the part of S3 that Pulumi's backend uses, to a client whose access key id is `token`. */
export function createLoopback(objects: PulumiObjects, token: string): Server {
  /** The parts of the objects that are too large for one request, by upload and number. */
  const uploads = new Map<string | null, Buffer[]>();

  async function answer(request: IncomingMessage): Promise<Answer> {
    const { method, headers } = request;
    if (!headers.authorization?.includes(`Credential=${token}/`)) return problem(403, "AccessDenied", "unknown key");
    const body = await buffer(request);
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://localhost");
    const path = pathInBucket(pathname);
    if (method === "GET" && path === "") return listing(objects, query);
    if (!path.startsWith(TOP)) return method === "GET" || method === "HEAD" ? NOT_FOUND : unsupported(request);
    if (headers["content-encoding"]?.includes("aws-chunked")) return unsupported(request);
    const key = path.slice(TOP.length);

    if (method === "POST" && query.has("uploads")) {
      const id = randomUUID();
      uploads.set(id, []);
      return [200, element("InitiateMultipartUploadResult", field("UploadId", id))];
    }
    if (query.has("uploadId")) {
      const parts = uploads.get(query.get("uploadId"));
      if (parts === undefined) return problem(404, "NoSuchUpload", "there is no such upload");
      if (method === "PUT") {
        parts[Number(query.get("partNumber")) - 1] = body;
        return [200];
      }
      if (method === "POST") await objects.write(key, Buffer.concat(parts));
      uploads.delete(query.get("uploadId"));
      return method === "POST" ? [200, element("CompleteMultipartUploadResult", field("ETag", ETAG))] : [204];
    }

    const source = headers["x-amz-copy-source"];
    if (method === "PUT" && typeof source === "string") {
      const copied = await objects.copy(pathInBucket(source).slice(TOP.length), key);
      return copied ? [200, element("CopyObjectResult", field("ETag", ETAG))] : NOT_FOUND;
    }
    switch (method) {
      case "HEAD":
        return (await objects.has(key)) ? [200] : NOT_FOUND;
      case "GET":
        return objects.read(key).then((found) => (found ? [200, found] : NOT_FOUND));
      case "PUT":
        return objects.write(key, body).then(() => [200]);
      case "DELETE":
        return objects.remove(key).then(() => [204]);
      default:
        return unsupported(request);
    }
  }

  // An idle connection is never closed from here, since a request that crossed with the closing would fail.
  return createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const [status, body = ""] = await answer(request).catch(failed);
    const headers = { etag: ETAG, "last-modified": MODIFIED.toUTCString(), "content-length": Buffer.byteLength(body) };
    response.writeHead(status, headers).end(body);
  });
}

function pathInBucket(path: string): string {
  return decodeURIComponent(path).replace(/^\/?[^/]*\/?/, "");
}

async function listing(objects: PulumiObjects, query: URLSearchParams): Promise<Answer> {
  const prefix = query.get("prefix") ?? "";
  const folder = prefix.startsWith(TOP) ? prefix.slice(TOP.length, prefix.lastIndexOf("/") + 1) : "";
  const entries = (await objects.list(folder))
    .map((key) => TOP + key)
    .filter((key) => key.startsWith(prefix))
    .map((key) => {
      const end = query.get("delimiter") === "/" ? key.indexOf("/", prefix.length) : -1;
      return end === -1
        ? element("Contents", field("Key", key), field("LastModified", MODIFIED.toISOString()), field("Size", "0"))
        : element("CommonPrefixes", field("Prefix", key.slice(0, end + 1)));
    });
  return [200, element("ListBucketResult", field("IsTruncated", "false"), [...new Set(entries)].join(""))];
}

/** The store has retried already, so the status is one that Pulumi's SDK doesn't retry. Pulumi prints the message. */
function failed(thrown: unknown): Answer {
  const words = diagnosticsOf(thrown).flatMap(({ message, hint }) => [message, hint ?? []].flat());
  return problem(400, "BackendFailed", words.join(": "));
}

function unsupported({ method, url }: IncomingMessage): Answer {
  return problem(400, "NotImplemented", `stackctl can't pass on this request of Pulumi's: ${method} ${url}`);
}

function problem(status: number, code: string, message: string): Answer {
  return [status, element("Error", field("Code", code), field("Message", message))];
}

function element(name: string, ...children: string[]): string {
  return `<${name}>${children.join("")}</${name}>`;
}

function field(name: string, text: string): string {
  return element(
    name,
    text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`),
  );
}
