# yaml-language-server: $schema=../../stack.schema.json
# A shop with ten services and two groups of machines. Teams deploy the services; this file adds them to the mesh.
config:
  linkerd:ha: false
  linkerd:protect: false

  linkerd:namespaces:
    edge: {create: true, inject: true}
    shop: {create: true, inject: true, defaultInboundPolicy: deny}
    data: {create: true, inject: true, defaultInboundPolicy: deny}

  linkerd:traits:
    quiet:
      description: Logs only the proxy's errors.
      appliesTo:
        - {group: apps, labelSelector: {matchLabels: {workload.oam.dev/podspecable: "true"}}}
      podAnnotations: {config.linkerd.io/proxy-log-level: error}

  linkerd:workloads:
    - name: gateway
      namespace: edge
      selector: {app: gateway}
      ports: [{name: http, port: 8080, protocol: HTTP/1}]
      traits:
        rate-limit: {total: 1000}
        graceful-shutdown: {gracePeriod: 25s}

    - name: web
      namespace: shop
      selector: {app: web}
      ports: [{name: http, port: 8080, protocol: HTTP/1}, {name: metrics, port: 9090}]
      traits:
        allow:
          - {from: [edge/*], ports: [http]}
          - {from: [{serviceAccount: monitoring/prometheus}], ports: [metrics]}
        proxy-resources: {cpuRequest: 200m, memoryLimit: 250Mi}
        disruption-budget: {maxUnavailable: 1}

    - name: catalog
      namespace: shop
      selector: {app: catalog}
      ports: [{name: http, port: 8080}]
      traits:
        allow: [{from: [shop/*]}]
        retries: {http: [gateway-error], limit: 2}
        timeouts: {request: 1s}
        quiet: true

    - name: cart
      namespace: shop
      selector: {app: cart}
      ports: [{name: http, port: 8080}]
      traits:
        allow: [{from: [shop/web, shop/checkout]}]

    - name: checkout
      namespace: shop
      selector: {app: checkout}
      ports: [{name: http, port: 8080}]
      traits:
        allow: [{from: [shop/web, shop/billing]}]
        rate-limit: {perClient: 50, overrides: [{from: [shop/web], requestsPerSecond: 200}]}
        skip-ports: {outbound: [443]}

    - name: search
      namespace: shop
      selector: {app: search}
      ports: [{name: http, port: 8080}]
      traits:
        # Its other callers are not known yet, so allow and log them for now.
        allow: [{from: [shop/web], audit: true}]

    - name: mailer
      namespace: shop
      type: worker
      selector: {app: mailer}
      traits:
        quiet: true

    - name: restock
      namespace: shop
      type: cron-task
      selector: {app: restock}
      traits:
        proxy-resources: {cpuRequest: 10m}

    - name: cache
      namespace: data
      type: stateful-server
      selector: {app: cache}
      ports: [{name: cache, port: 7000}]
      traits:
        opaque-ports: [cache]
        allow: [{from: [shop/cart]}]

    - name: log-agent
      namespace: data
      type: daemon
      selector: {app: log-agent}
      ports: [{name: http, port: 8080}]
      traits:
        inbound-policy: cluster-unauthenticated

  linkerd:externalWorkloads:
    - name: billing
      namespace: shop
      ports: [{name: http, port: 8080}]
      service: true
      machines: {billing-1: 172.16.0.10, billing-2: 172.16.0.11}
      spire: {server: spire.example.com}
      traits:
        allow: [{from: [shop/checkout]}]
        timeouts: {request: 10s}

    - name: ledger
      namespace: data
      ports: [{name: postgres, port: 5432}]
      service: true
      machines: {ledger-1: 172.16.0.20}
      spire: {server: spire.example.com}
      traits:
        opaque-ports: [postgres]
        allow: [{from: [shop/billing, shop/restock, {networks: [198.51.100.0/24]}]}]
