export interface AzureConfig {
  readonly kind: "azure";
  readonly account: string;
  readonly container: string;
  /** Without these two, Resource Manager is never asked about the account. */
  readonly resourceGroup?: string;
  readonly subscription?: string;
  readonly location?: string;
  /** Whether to reach blobs through a role, or with the account's key. Undefined allows either. */
  readonly useAzureAd?: boolean;
  /** For a store that one of Pulumi's URLs names: that URL's query. */
  readonly urlOptions?: string;
}

export function uriOf({ account, container }: AzureConfig, key = ""): string {
  return `azure://${account}/${container}${key && `/${key}`}`;
}

/** How requests to an account are authorised. With neither a key nor a SAS token, it is by the identity's roles. */
export interface BlobAuth {
  readonly key?: string;
  readonly sas?: string;
}

/** This tag tells an account whose bootstrap was cut off from one that someone else made, which is never altered. */
export const MARK = "stackctl:bootstrap";

/** This entry of a container's metadata leads a clone of the repository to it, whatever names its files give. */
export const REPOSITORY = "stackctlrepository";
