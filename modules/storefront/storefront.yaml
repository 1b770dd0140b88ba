apiVersion: v1
kind: Namespace
metadata:
  name: ${inputs.namespace}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: ${inputs.replicas}
  selector:
    matchLabels: { app: storefront }
  template:
    metadata:
      labels: { app: storefront }
      annotations: { api-key-id: "${inputs.api_key_id}" }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: nginx
          image: ${inputs.image}
          env:
            - { name: API_URL, value: "${inputs.api_url}" }
            - { name: STOCK_URL, value: "${inputs.stock_url}" }
            - { name: NGINX_ENTRYPOINT_LOCAL_RESOLVERS, value: "1" }
          envFrom:
            - secretRef: { name: api }
          volumeMounts:
            - { name: templates, mountPath: /etc/nginx/templates }
          readinessProbe:
            httpGet: { path: /, port: 8080 }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      volumes:
        - name: templates
          configMap: { name: nginx }
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector: { app: storefront }
  ports:
    - { port: 80, targetPort: 8080 }
