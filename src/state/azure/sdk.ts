// This file loads Microsoft's Blob library, so it is imported on first use.
import { BlobServiceClient, newPipeline, StorageSharedKeyCredential } from "@azure/storage-blob";
import type { AzureIdentity } from "../../clouds/azure/identity.ts";
import { httpClient } from "../../clouds/azure/transport.ts";
import type { BlobAuth } from "./config.ts";

/** What an access token for blobs is asked for. It is the same in every cloud. */
const STORAGE_SERVICE = "https://storage.azure.com";

export function serviceClient(
  url: string,
  account: string,
  { key, sas }: BlobAuth,
  identity: AzureIdentity,
): BlobServiceClient {
  const byRole = { getToken: () => identity.token(STORAGE_SERVICE) };
  const credential = key ? new StorageSharedKeyCredential(account, key) : sas ? undefined : byRole;
  // The public option takes a client of an older HTTP stack, which the library converts and then keeps in this field.
  const pipeline = Object.assign(newPipeline(credential, { retryOptions: { maxTries: 1 } }), {
    _coreHttpClient: httpClient(identity.env),
  });
  return new BlobServiceClient(sas ? `${url}?${sas.replace(/^\?/, "")}` : url, pipeline);
}
