import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as z from "zod";
import { splitUrl } from "../../clouds/split-url.ts";
import { STATE_FOLDER } from "../../host/state-folder.ts";
import type { Backend } from "../backend.ts";
import { type LocalConfig, localStore } from "./store.ts";

export const inFolder = (dir: string): LocalConfig => ({ kind: "local", dir });

export const local: Backend<LocalConfig> = {
  name: "local",
  title: "local files",
  inCheckout: true,
  settings: z.strictObject({}),
  required: {},
  configure: (_, { root }) => inFolder(join(root, STATE_FOLDER)),
  effective: () => ({}),
  placeOf: () => "",
  open: localStore,
  tofu: { type: "local", stateFile: "terraform.tfstate" },
  pulumi: {
    scheme: "file",
    open(url, identities, { root }) {
      const dir = resolve(root, splitUrl(url).place.replace(/^~(?=\/|$)/, homedir));
      return { store: localStore(inFolder(dir), identities), prefix: "" };
    },
  },
};
