name: api-key
description: Issues the key with which the storefront and the warehouse call the API
runtime: nodejs
