config:
  linkerd:ha: false
  linkerd:protect: false
  linkerd:certManager: {install: true}
  linkerd:cni: {platform: kind, primary: kindnet}
  linkerd:workloads:
    - {name: cart, namespace: shop, type: worker, selector: {app: cart}, traits: {inject: true}}
    - {name: stranger, namespace: shop, type: worker, selector: {app: stranger}, traits: {inject: true}}
    - name: web
      namespace: shop
      type: server
      selector: {app: web}
      ports: [{name: http, port: 8080, protocol: HTTP/1}]
      traits:
        inject: true
        allow: [{from: [shop/cart]}]
