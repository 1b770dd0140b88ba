import { failure } from "../../core/diagnostics.ts";
import type { Driver, DriverHost } from "../adapter.ts";

export function createDriver(_host: DriverHost): Driver {
  throw failure("unsupported-tool", "this build can't run Pulumi stacks yet");
}
