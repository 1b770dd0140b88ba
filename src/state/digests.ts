import * as z from "zod";
import { count } from "./document.ts";

/** How receipts and approvals describe a stack's source. */
export const sourceDigests = z.object({
  /** Absent in release 0.1, whose digests cover other files, and no hooks. */
  scheme: count.optional(),
  /** Without the files that hooks and applies wrote. */
  source: z.string(),
  /** With them, where there are any, so that committing them changes nothing. They may be secret, so it is slow to guess. */
  with_written: z.string().optional(),
  /** In a receipt: of the files that hooks and other stacks wrote for its code to read. */
  received: z.string().optional(),
  /** In an approval: of the scripts that hooks run, and of the policy. */
  checks: z.string().optional(),
  /** In an approval: of the files that settings name, where there are any. They may be secret, so it is slow to guess. */
  settings: z.string().optional(),
});

export type SourceDigests = Readonly<z.infer<typeof sourceDigests>>;
