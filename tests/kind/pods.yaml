apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      terminationGracePeriodSeconds: 5
      containers:
        - name: app
          image: docker.io/library/busybox:1.37.0
          command: [sh, -c, "echo ok > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
          ports: [{name: http, containerPort: 8080}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cart, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      serviceAccountName: cart
      terminationGracePeriodSeconds: 5
      containers:
        - name: app
          image: docker.io/curlimages/curl:8.11.1
          command: [sleep, "3600"]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: stranger, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stranger, namespace: shop}
spec:
  selector: {matchLabels: {app: stranger}}
  template:
    metadata: {labels: {app: stranger}}
    spec:
      serviceAccountName: stranger
      terminationGracePeriodSeconds: 5
      containers:
        - name: app
          image: docker.io/curlimages/curl:8.11.1
          command: [sleep, "3600"]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports: [{name: http, port: 8080}]
