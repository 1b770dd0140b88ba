apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  default.conf: |
    proxy_cache_path /tmp/cache keys_zone=answers:1m max_size=50m;
    server {
      listen 8080;
      location = /healthy { return 204; }
      location = / {
        proxy_pass {{ .Values.upstream }};
        proxy_ssl_server_name on;
        proxy_ssl_verify on;
        proxy_ssl_verify_depth 3;
        proxy_ssl_trusted_certificate /etc/ssl/certs/ca-certificates.crt;
        proxy_cache answers;
        proxy_cache_valid 200 {{ .Values.seconds }}s;
      }
    }
