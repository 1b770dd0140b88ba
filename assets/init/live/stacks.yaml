# yaml-language-server: $schema=../stackctl.schemas/layer.json
# Each environment in this folder gets these stacks, and can override any value.
vars:
  replicas: 1

defaults:
  inputs:
    # It goes to each module that declares the variable.
    name: ${project.name}-${env.slug}

stacks:
  network:
    source: modules/network
    inputs:
      cidr: ${vars.cidr}

  app:
    source: modules/app
    inputs:
      # This reference is what makes app run after network.
      network_id: ${outputs.network.id}
      image: ${release.app_image}
      replicas: ${vars.replicas}
