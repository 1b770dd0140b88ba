import { randomBytes } from "node:crypto";
import { project } from "./cli.ts";
import { labEnv } from "./lab.ts";
import { moto } from "./moto.ts";

/** Three `terraform_data` modules, `net → db → app`, each reading outputs of the one before, in one environment. */
export const CHAIN = {
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/dev/env.yaml": "vars: {cidr: 10.0.0.0/16}\n",
  "live/stacks.yaml": `stacks:
  net:
    source: modules/net
    inputs:
      cidr: \${vars.cidr}
  db:
    source: modules/db
    inputs:
      net_id: \${outputs.net.id}
      cidr: \${outputs.net.cidr}
  app:
    source: modules/app
    inputs:
      db_id: \${outputs.db.id}
`,
  "modules/net/main.tf": `variable "cidr" { type = string }
resource "terraform_data" "this" {
  input            = var.cidr
  triggers_replace = "generation 1"
}
output "id" { value = terraform_data.this.id }
output "cidr" { value = var.cidr }
`,
  "modules/db/main.tf": `variable "net_id" { type = string }
variable "cidr" { type = string }
resource "terraform_data" "this" {
  input            = var.cidr
  triggers_replace = var.net_id
}
output "id" { value = terraform_data.this.id }
output "net_id" { value = var.net_id }
`,
  "modules/app/main.tf": `variable "db_id" { type = string }
resource "terraform_data" "this" {
  triggers_replace = var.db_id
}
output "id" { value = terraform_data.this.id }
output "db_id" { value = var.db_id }
`,
};

/** The chain on local state, with files added or replaced. */
export function chain(files: Record<string, string> = {}) {
  return project({ ...CHAIN, ...files }, labEnv());
}

/** A `stackctl.yaml` for a bucket that doesn't exist yet, with S3 locks unless `state` says otherwise. */
export function s3Root(state = "lock: s3") {
  const bucket = `state-${randomBytes(6).toString("hex")}`;
  return {
    bucket,
    yaml: `version: 1\nproject: shop\naws: {region: us-east-1}\nstate: {bucket: ${bucket}, ${state}}\n`,
  };
}

/** The chain on moto. */
export async function chainOnS3(files: Record<string, string> = {}, state?: string) {
  const { bucket, yaml } = s3Root(state);
  const { env, endpoint } = await moto();
  return { ...project({ ...CHAIN, "stackctl.yaml": yaml, ...files }, env), bucket, endpoint };
}
