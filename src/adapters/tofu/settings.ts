import * as z from "zod";

const encryption = z
  .strictObject({
    passphrase: z
      .string()
      .min(16)
      .optional()
      .describe("Encrypts state with a key derived from this text, of 16 characters or more."),
    kms_key: z.string().min(1).optional().describe("Encrypts state with this AWS KMS key: its id, ARN or alias."),
    migrate: z.boolean().optional().describe("Also reads plain state, which the next apply then encrypts."),
  })
  .refine((value) => (value.passphrase === undefined) !== (value.kms_key === undefined), {
    message: "set exactly one of passphrase and kms_key",
  });

export const settingsSchema = z
  .strictObject({
    binary: z.string().min(1).optional().describe("The program to run: tofu (the default), terraform, or a path."),
    state_key: z
      .string()
      .min(1)
      .optional()
      .describe("The state's whole key in the bucket or local folder. Default: PROJECT/ID/terraform.tfstate."),
    lock_file: z
      .string()
      .min(1)
      .optional()
      .describe("The provider lock file. Default: the module's .terraform.lock.hcl."),
    var_files: z
      .array(z.string().min(1))
      .optional()
      .describe("Variable files, later over earlier. The stack's inputs go over them all."),
    encryption: encryption.optional().describe("OpenTofu's own encryption of state. Terraform has none."),
  })
  .describe("How OpenTofu or Terraform runs this stack.");

export type Settings = z.infer<typeof settingsSchema>;
