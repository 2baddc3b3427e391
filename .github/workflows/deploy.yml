# `pulumi up` on merge: the other stacks one at a time, then production behind an approval. See docs/ci.md.
name: Deploy

on:
  push:
    branches: [main]

permissions: {}

# An `up` that is cancelled can leave a Helm release pending.
concurrency:
  group: deploy
  cancel-in-progress: false

jobs:
  stacks:
    if: vars.MESH_STACKS
    runs-on: ubuntu-latest
    outputs:
      early: ${{ steps.split.outputs.early }}
      production: ${{ steps.split.outputs.production }}
    steps:
      - id: split
        run: |
          echo "early=$(jq -c 'map(select(startswith("prod") | not))' <<< "$STACKS")" >> "$GITHUB_OUTPUT"
          echo "production=$(jq -c 'map(select(startswith("prod")))' <<< "$STACKS")" >> "$GITHUB_OUTPUT"
        env:
          STACKS: ${{ vars.MESH_STACKS }}

  early:
    needs: stacks
    if: needs.stacks.outputs.early != '[]'
    permissions:
      actions: read
      contents: read
    strategy:
      max-parallel: 1
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.early) }}
    uses: ./.github/workflows/up.yml
    with:
      stack: ${{ matrix.stack }}
      needs-approval: false
    secrets: inherit

  production:
    needs: [stacks, early]
    if: ${{ !cancelled() && !failure() && needs.stacks.result == 'success' && needs.stacks.outputs.production != '[]' }}
    permissions:
      actions: read
      contents: read
    strategy:
      max-parallel: 1
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.production) }}
    uses: ./.github/workflows/up.yml
    with:
      stack: ${{ matrix.stack }}
      needs-approval: true
    secrets: inherit
