name: zemock
description: Installs zemock, runs a command on virtual Intel GPUs, and shows the bugs that it finds on their source lines
branding:
  icon: cpu
  color: blue

inputs:
  run:
    description: A bash script to run under `zemock run --check`. Without it, zemock is only installed
  topology:
    description: A preset or a topology file
    default: max1550
  sarif:
    description: A file to write the findings to, as SARIF
  version:
    description: The release to install, such as 0.1.0. The default is the action's own
  archive:
    description: The path of a release archive to install, in place of a download
  token:
    description: The token with which to download the release
    default: ${{ github.token }}

outputs:
  report:
    description: The path of the JSON report, if there was a script to run
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/install"'
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_ARCHIVE: ${{ inputs.archive }}
        GH_REPO: ${{ github.action_repository }}
        GH_TOKEN: ${{ inputs.token }}
    - id: run
      if: inputs.run != ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/run"'
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_TOPOLOGY: ${{ inputs.topology }}
        INPUT_SARIF: ${{ inputs.sarif }}
