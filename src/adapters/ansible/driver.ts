import { failure } from "../../core/diagnostics.ts";
import type { Driver, DriverHost } from "../adapter.ts";

export function createDriver(_host: DriverHost): Driver {
  throw failure("unsupported", "Ansible stacks can't be run yet");
}
