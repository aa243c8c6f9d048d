name: archcheck
description: Check that every image of a chart, operator bundle or manifest pulls and starts on each platform.
branding: {icon: check-square, color: green}

inputs:
  targets:
    description: Charts, bundles, manifests or images to check, one a line.
    required: true
  platforms:
    description: The required platforms, separated by commas. By default, the policy's.
  policy:
    description: The policy file. By default, the nearest .archcheck.yaml.
  deep:
    description: Set to true to open the images and check their binaries.
  fail-on:
    description: The lowest severity that fails the step, error or warning.
  unreleased:
    description: Globs of images that a pull request may name before they are pushed, one a line.
  baseline:
    description: An earlier JSON report. Only findings that it does not have fail the step.
  since:
    description: A Git revision, which the checkout must hold. Only findings that are new since then fail the step.
  sarif-file:
    description: Where to write a SARIF report, for code scanning.
  args:
    description: Further arguments to archcheck verify, one a line, such as --set=metrics.enabled=true.

outputs:
  exit-code:
    description: 0 for a pass, 1 for findings, 2 for bad input, 3 if something could not be checked.
    value: ${{ steps.verify.outputs.exit-code }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.verify.outputs.report }}

runs:
  using: composite
  steps:
    # An archcheck on PATH is used as it is. Otherwise the one at this action's
    # own revision is built, once for each revision and kind of runner.
    - id: source
      shell: bash
      run: |
        command -v archcheck && exit
        cd "$GITHUB_ACTION_PATH"
        sum=$(find . -type f \( -name '*.go' -o -name go.sum \) | LC_ALL=C sort | xargs cat | git hash-object --stdin)
        echo "key=archcheck-$RUNNER_OS-$RUNNER_ARCH-$sum" >>"$GITHUB_OUTPUT"
        echo "go=$(awk '$1 == "go" {print $2}' go.mod | cut -d. -f1,2)" >>"$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/archcheck-bin" >>"$GITHUB_PATH"
    - id: cache
      if: steps.source.outputs.key
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/archcheck-bin
        key: ${{ steps.source.outputs.key }}
    - if: steps.source.outputs.key && steps.cache.outputs.cache-hit != 'true'
      uses: actions/setup-go@v6
      with:
        go-version: ${{ steps.source.outputs.go }}
        cache: false
    - if: steps.source.outputs.key && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: CGO_ENABLED=0 GOWORK=off go build -C "$GITHUB_ACTION_PATH" -trimpath -o "$RUNNER_TEMP/archcheck-bin/" ./cmd/archcheck
    # Saved here, since the usual save at the end is skipped when the gate fails.
    - if: steps.source.outputs.key && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/archcheck-bin
        key: ${{ steps.source.outputs.key }}
    - id: verify
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/action.sh"
      env:
        INPUT_TARGETS: ${{ inputs.targets }}
        INPUT_PLATFORMS: ${{ inputs.platforms }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_DEEP: ${{ inputs.deep }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_UNRELEASED: ${{ inputs.unreleased }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SINCE: ${{ inputs.since }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
        INPUT_ARGS: ${{ inputs.args }}
