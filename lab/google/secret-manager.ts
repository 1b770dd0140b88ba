import { Refusal, type Route } from "./api.ts";

/** Stands in for Secret Manager. A secret's name is `projects/PROJECT/secrets/NAME`, with a location if it is regional. */
export class SecretManager {
  /** Each secret's versions, oldest first. A disabled version is undefined. */
  readonly versions = new Map<string, (string | Buffer | undefined)[]>();

  readonly routes: readonly Route[] = [
    [
      /^GET \/v1\/(projects\/.+\/secrets\/[^/]+)\/versions\/([^/]+):access$/,
      (call, secret, version) => {
        call.authorise("secretmanager.versions.access", secret);
        const versions = this.versions.get(secret) ?? [];
        const number = version === "latest" ? versions.length : Number(version);
        const name = `${secret}/versions/${number}`;
        if (!(number - 1 in versions)) throw new Refusal(404, "notFound", `Secret Version [${name}] not found.`);
        const value = versions[number - 1];
        if (value !== undefined) return { body: { name, payload: { data: Buffer.from(value).toString("base64") } } };
        const message = `Secret Version [${name}] is in DISABLED state.`;
        throw new Refusal(400, "failedPrecondition", message, "FAILED_PRECONDITION");
      },
    ],
  ];
}
