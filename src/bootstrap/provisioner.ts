import type { BackendPart } from "../core/backend.ts";
import type { Diagnostic } from "../core/diagnostics.ts";

/** Finds and creates what one backend needs before first use. */
export interface Provisioner {
  /** The kind of the part that holds the objects. While it is missing, no stack can have state there. */
  readonly statePart: string;
  /** Only reads. A part whose creation was cut off counts as missing, and so do the parts inside a missing one. */
  missing(): Promise<BackendPart[]>;
  /**
   * Creates what is missing, and leaves the rest as it is. It is safe beside other runs, and after one that was cut
   * off. `repository` is a digest to tag the store with, by which `Neighbours.mayBeMadeFor` knows it later.
   */
  create(created: (part: BackendPart) => void, repository?: string): Promise<void>;
  /** For `doctor`: warnings of missing parts and safeguards. A backend that is out of reach is a `Failure`. */
  inspect(): Promise<Diagnostic[]>;
}
