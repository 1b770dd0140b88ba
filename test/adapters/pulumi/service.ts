import { gunzipSync } from "node:zlib";
import { type Reply, serve } from "../../support/http.ts";

const json = (body: unknown, status = 200): Reply => ({ status, body: JSON.stringify(body) });
const refuse = (code: number) => json({ code, message: "refused" }, code);
/** Stands in for encryption, in both directions. */
const flip = (base64: string) => Buffer.from(base64, "base64").reverse().toString("base64");

/** As much of Pulumi Cloud's API as the CLI calls for one update. It follows the CLI's own client. */
export async function pulumiService(token: string) {
  const stacks = new Map<string, object>();
  const { url } = await serve(({ method, url, headers, body }) => {
    if (![`token ${token}`, "update-token lease"].includes(headers.authorization!)) return refuse(401);
    const sent = JSON.parse(String(headers["content-encoding"] === "gzip" ? gunzipSync(body) : body) || "{}");
    const [area, org, project, stack, action, update, step] = url.split("?")[0]!.split("/").slice(2);
    if (area !== "stacks") return json(area === "user" ? { githubLogin: "someone" } : {});
    const name = `${org}/${project}/${stack ?? sent.stackName}`;
    if (stack === undefined && method === "POST") stacks.set(name, {});
    if (stack === undefined) return json({});
    if (!stacks.has(name) || action === "updates") return refuse(404);
    if (action === undefined) return json({ orgName: org, projectName: project, stackName: stack });
    if (action === "export") return json({ version: 3, deployment: stacks.get(name) });
    if (action === "encrypt") return json({ ciphertext: flip(sent.plaintext) });
    if (action === "decrypt" && update === undefined) return json({ plaintext: flip(sent.ciphertext) });
    if (action.endsWith("-decrypt"))
      return json({ plaintexts: Object.fromEntries(sent.ciphertexts.map((one: string) => [one, flip(one)])) });
    if (action === "import" || step === "checkpoint") stacks.set(name, sent.deployment);
    return json(update === undefined ? { updateID: "1" } : { version: 1, token: "lease", status: "succeeded" });
  });
  return { url, stacks };
}
