# yaml-language-server: $schema=../../stackctl.schemas/environment.json
vars:
  cidr: 10.1.0.0/16
  replicas: 3

# With the gate, prod applies only the code and release that dev has applied.
promotion:
  from: dev
  gate: true

# `stackctl promote prod` writes these.
release:
  app_image: app:1.0.0
