release:
  storefront_image: nginxinc/nginx-unprivileged:1.28.0
vars: { cidr: 10.0.0.0/16 }
