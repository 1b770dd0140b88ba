import { failure } from "../../core/diagnostics.ts";
import type { Driver, DriverHost } from "../adapter.ts";

export function kubectlDriver(_host: DriverHost): Driver {
  throw failure("unsupported-tool", "this build can't run kubectl stacks yet");
}
