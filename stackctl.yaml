# An example project: a small shop, in dev and prod. `npm run demo` runs it with no cloud account.
version: 1
project: shop
requires:
  tofu: ">=1.10"

aws:
  # Put yours here, or one in each env.yaml. Nothing runs against any other account.
  account: "123456789012"
  region: eu-west-1

# The first apply creates each environment's bucket, lock table and key.
state:
  bucket: ${vars.name}-state-${aws.account}
  kms_key: alias/${vars.name}-state

vars:
  name: ${project.name}-${env.slug}
