import { request } from "node:https";
import { text } from "node:stream/consumers";

/** Where an API server is, and who to be there. */
export interface Access {
  server: string;
  /** PEM. */
  ca: string;
  token: string;
}

// biome-ignore lint/suspicious/noExplicitAny: the lab reads a few fields of many kinds of object.
export type KubeObject = any;

/** One request. A PATCH is a JSON merge patch. Gives undefined for 404, and throws on any other refusal. */
export type Api = (method: string, path: string, body?: object) => Promise<KubeObject>;

export function apiOf({ server, ca, token }: Access): Api {
  return (method, path, body) =>
    new Promise((resolve, reject) => {
      const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
      const headers = { authorization: `Bearer ${token}`, "content-type": type };
      request(server + path, { method, ca, headers }, (response) => {
        const read = async (): Promise<KubeObject> => {
          const answer = await text(response);
          if (response.statusCode === 404) return undefined;
          if (Number(response.statusCode) >= 300) throw new Error(`${method} ${path}: ${answer}`);
          return response.headers["content-type"] === "application/json" ? parse(answer) : answer;
        };
        read().then(resolve, reject);
      })
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
}

/** An integer too large for a double comes as its digits. */
function parse(json: string): KubeObject {
  return JSON.parse(
    json.replace(/"(?:[^"\\]|\\.)*"|(?<![\d.])\d{16,}/g, (token) => (token[0] === '"' ? token : `"${token}"`)),
  );
}
