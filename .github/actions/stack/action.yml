name: Reach a stack
description: Installs the tools and Pulumi, and signs in to one stack's state and cluster. Add your cloud's login here.
inputs:
  kubeconfig:
    description: The text of a kubeconfig that has the stack's context.
    required: true
runs:
  using: composite
  steps:
    - uses: ./.github/actions/tools
    # With no command, this only installs the CLI.
    - uses: pulumi/actions@v6
    - run: |
        umask 077
        printf '%s\n' "$KUBECONFIG_TEXT" > "$RUNNER_TEMP/kubeconfig"
        echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
      env:
        KUBECONFIG_TEXT: ${{ inputs.kubeconfig }}
      shell: bash
