import { ADAPTERS } from "../../adapters/registry.ts";
import { CLOUDS } from "../../clouds/registry.ts";
import type { Members } from "../../config/model.ts";
import { BACKENDS } from "../../state/registry.ts";

export const MEMBERS: Members = { tools: ADAPTERS, clouds: CLOUDS, backends: BACKENDS };
