import { aws } from "./aws/index.ts";
import { azure } from "./azure/index.ts";
import type { Cloud } from "./cloud.ts";
import { google } from "./google/index.ts";

/** The first is the default, for whatever names no cloud. */
export const CLOUDS: readonly [Cloud, ...Cloud[]] = [aws, google, azure];

export const KEY_SCHEMES: readonly string[] = CLOUDS.map(({ keyService }) => keyService.scheme);
