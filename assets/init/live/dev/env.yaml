# yaml-language-server: $schema=../../stackctl.schemas/environment.json
# A folder with an env.yaml is an environment. Copy this one to add another.
vars:
  cidr: 10.0.0.0/16

# The values that travel from dev to prod. To ship a new version, change it
# here, run `stackctl apply dev`, and then `stackctl promote prod`.
release:
  app_image: app:1.0.0
