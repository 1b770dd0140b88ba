image: nginxinc/nginx-unprivileged:1.28.0
# The address whose answers are kept, and for how long.
upstream: ""
seconds: 30
