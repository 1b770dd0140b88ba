import * as z from "zod";

/** How receipts and approvals describe a stack's source. */
export const sourceDigests = z.object({ source: z.string() });

export type SourceDigests = Readonly<z.infer<typeof sourceDigests>>;
