resources:
  - storefront.yaml

# A generated name carries a hash of the content, so a change to either of these rolls the pods.
configMapGenerator:
  - name: nginx
    files:
      - default.conf.template
secretGenerator:
  - name: api
    literals:
      - API_KEY=${inputs.api_key}
