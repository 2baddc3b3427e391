name: Up

on:
  workflow_call:
    inputs:
      stack:
        type: string
        required: true
      needs-approval:
        type: boolean
        required: true
    secrets:
      KUBECONFIG:
        required: false
      PULUMI_ACCESS_TOKEN:
        required: false
      PULUMI_CONFIG_PASSPHRASE:
        required: false

permissions: {}

jobs:
  up:
    runs-on: ubuntu-latest
    environment: ${{ inputs.stack }}
    permissions:
      actions: read
      contents: read
    env:
      STACK: ${{ inputs.stack }}
    steps:
      # GitHub creates a missing environment with no reviewers, and would then deploy unasked.
      - name: Make sure that someone had to approve this
        if: inputs.needs-approval
        run: |
          rules=$(gh api "repos/$GITHUB_REPOSITORY/environments/$STACK" --jq '.protection_rules[].type')
          if ! grep -qx required_reviewers <<< "$rules"; then
            echo "::error::Give the environment $STACK required reviewers, in the repository's settings."
            exit 1
          fi
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/stack
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - run: pulumi up --stack "$STACK" --yes --refresh --diff
        env:
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
