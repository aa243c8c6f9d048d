# The Helm plugin, in the form that both Helm 3 and Helm 4 read.
name: archcheck
version: 0.1.0
usage: check that a chart's images pull and start on every platform
description: Finds every image that a chart names, and checks its platforms and visibility in the registry.
platformCommand:
  - command: sh $HELM_PLUGIN_DIR/packaging/helm-plugin.sh
  - os: windows
    command: archcheck.exe
