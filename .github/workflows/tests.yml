# This project's own tests, and the dev stack with real pods on kind.
name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.15"]
    env:
      LINKERD_STACK_REQUIRE: api
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test takes the code of each release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
      - uses: azure/setup-helm@v4
      - name: Get the charts, which have the CRDs
        run: |
          charts=~/.cache/linkerd-stack/lab/charts
          for chart in linkerd-crds linkerd-control-plane linkerd2-cni linkerd-viz linkerd-multicluster; do
            helm pull "$chart" --repo https://helm.linkerd.io/edge --version 2026.6.3 --untar --untardir "$charts/2.20"
          done
          helm pull cert-manager --repo https://charts.jetstack.io --version v1.21.1 --untar --untardir "$charts/cert-manager"
      - name: Let each test cluster have namespaces of its own
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      PULUMI_CONFIG_PASSPHRASE: throwaway
      PULUMI_BACKEND_URL: file://~
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - uses: pulumi/actions@v6
      - uses: helm/kind-action@v1
      - name: Install the mesh
        run: |
          cp tests/kind/stack.yaml Pulumi.kind.yaml
          kubectl create namespace shop
          kubectl apply --filename tests/kind/pods.yaml
          pulumi stack init kind
          pulumi up --yes
          kubectl rollout status deployment --namespace shop --timeout 5m
          pulumi preview --refresh --expect-no-changes
      - name: Only the allowed caller gets through, before and after a rotation
        run: |
          answers() {
            for _ in $(seq 30); do
              code=$(kubectl exec --namespace shop "deployment/$1" --container app -- \
                curl --silent --output /dev/null --write-out '%{http_code}' http://web:8080/ || true)
              if [ "$code" = "$2" ]; then return; fi
              sleep 2
            done
            echo "$1 got $code, not $2"
            return 1
          }
          answers cart 200
          answers stranger 403
          linkerd-stack rotate --stack kind --apply
          answers cart 200
          linkerd-stack status --stack kind
      - run: kubectl delete --filename tests/kind/pods.yaml --cascade=foreground
      - run: pulumi destroy --yes
