import { missingWarning } from "../../bootstrap/inspect.ts";
import type { Provisioner } from "../../bootstrap/provisioner.ts";
import type { BackendPart } from "../../core/backend.ts";
import type { AccountStatus } from "./account.ts";
import { MARK } from "./config.ts";
import type { Container } from "./container.ts";

export function provisioner(container: Container): Provisioner {
  const { config } = container;

  async function survey(): Promise<{ status: AccountStatus; missing: BackendPart[] }> {
    const status = await container.status();
    const region = (typeof status === "object" ? status.location : config.location) ?? "Azure";
    const isMissing = status === "no-group" || status === "no-account";
    const missing: BackendPart[] = [];
    if (status === "no-group") missing.push({ kind: "resource-group", name: String(config.resourceGroup), region });
    if (isMissing || isUnfinished(status)) missing.push({ kind: "storage-account", name: config.account, region });
    if ((await container.auth()) === undefined) {
      missing.push({ kind: "container", name: `${config.account}/${config.container}`, region });
    }
    return { status, missing };
  }

  return {
    statePart: "container",
    missing: async () => (await survey()).missing,
    async create(created, repository) {
      const { status, missing } = await survey();
      if (missing.length > 0)
        await (await import("./create.ts")).createParts(container, status, missing, created, repository);
    },
    async inspect() {
      const { status, missing } = await survey();
      if (missing.length === 0) return (await import("./safeguards.ts")).checkSafeguards(container, status);
      return missing.map((part) => missingWarning(part, part.kind === "storage-account" && isUnfinished(status)));
    },
  };
}

function isUnfinished(status: AccountStatus): boolean {
  return typeof status === "object" && status.tags?.[MARK] === "unfinished";
}
