# yaml-language-server: $schema=stackctl.schemas/project.json
# This file marks the project's root. Every path is relative to its folder.
version: 1
# The name is part of every state's key, so settle it before a real apply.
project: PROJECT_NAME

# State is kept in stackctl.state/, which git ignores. To share it with a team,
# name a bucket: apply creates it, versioned and encrypted, with its lock table.
#
# aws: {region: eu-west-1}
# state:
#   bucket: my-company-state-${env.slug}
