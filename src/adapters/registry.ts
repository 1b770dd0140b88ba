import { type Adapter, flat } from "./adapter.ts";
import { ansible } from "./ansible/index.ts";
import { kubectl } from "./kubectl/index.ts";
import { pulumi } from "./pulumi/index.ts";
import { tofu } from "./tofu/index.ts";

/** Every tool. The first is the default. */
export const ADAPTERS: readonly Adapter[] = [tofu, pulumi, ansible, kubectl].map(flat);
