import { ansible } from "./ansible/index.ts";
import type { Adapter } from "./contract/index.ts";
import { helm } from "./helm/index.ts";
import { kubectl } from "./kubectl/index.ts";
import { pulumi } from "./pulumi/index.ts";
import { tofu } from "./tofu/index.ts";

/** Every tool. The first is the default. */
export const ADAPTERS: readonly Adapter[] = [tofu, pulumi, ansible, kubectl, helm];
