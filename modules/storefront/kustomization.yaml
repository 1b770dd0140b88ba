resources:
  - storefront.yaml

# A generated name carries a hash of the content, so a change to this file rolls the pods.
configMapGenerator:
  - name: nginx
    files:
      - default.conf.template

# With a hash in its name, no plan could list this Secret before the key exists. The key's id rolls the pods instead.
secretGenerator:
  - name: api
    options: { disableNameSuffixHash: true }
    literals:
      - API_KEY=${inputs.api_key}
