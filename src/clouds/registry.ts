import { aws } from "./aws/index.ts";
import type { Cloud } from "./cloud.ts";

/** The first is the default, for whatever names no cloud. */
export const CLOUDS: readonly [Cloud, ...Cloud[]] = [aws];

export const KEY_SCHEMES: readonly string[] = CLOUDS.map(({ keyService }) => keyService.scheme);
