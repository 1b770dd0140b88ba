import { type Neighbours, unlessDenied } from "../store.ts";
import { groupOf } from "./account.ts";
import { type AzureConfig, MARK, REPOSITORY, uriOf } from "./config.ts";
import { Container } from "./container.ts";

export function neighbours(own: Container): Neighbours<AzureConfig> {
  const { config, identity } = own;
  /** The repository that each container was created for, by its URI. */
  const repositories = new Map<string, string | undefined>();

  function containersBeside(place: AzureConfig): Promise<AzureConfig[]> {
    const action = { doing: `list the containers of the storage account ${place.account}`, needs: "read" } as const;
    return new Container(place, identity, identity.env).onAccount(action, async (client) => {
      const found: AzureConfig[] = [];
      for await (const { name, metadata } of client.listContainers({ includeMetadata: true })) {
        const one = { ...place, container: name };
        repositories.set(uriOf(one), metadata?.[REPOSITORY]);
        found.push(one);
      }
      return found;
    });
  }

  return {
    // A subscription can have hundreds of accounts. In those that stackctl did not create, only today's name is tried.
    async list() {
      const accounts = own.given ? [] : await own.account.all().catch(unlessDenied([]));
      const others = accounts
        .filter(({ name }) => name !== config.account)
        .map((account) => {
          const place = { ...config, account: account.name, resourceGroup: groupOf(account) };
          return account.tags?.[MARK] ? containersBeside(place).catch(unlessDenied([place])) : [place];
        });
      const isMissing = ["no-group", "no-account"].includes(String(await own.status()));
      const siblings = isMissing ? [] : containersBeside(config).catch(unlessDenied([]));
      return (await Promise.all([siblings, ...others])).flat();
    },
    async folders(place) {
      const container = uriOf(place) === uriOf(config) ? own : new Container(place, identity, identity.env);
      const folders = await container.onBlobs({ doing: `list ${uriOf(place)}`, needs: "read" }, async (client) => {
        for await (const page of client.listBlobsByHierarchy("/").byPage()) return page.segment.blobPrefixes;
        return undefined;
      });
      return (folders ?? []).map(({ name }) => name.slice(0, -1));
    },
    mayBeMadeFor: async (place, wanted) => wanted.includes(repositories.get(uriOf(place)) ?? ""),
  };
}
