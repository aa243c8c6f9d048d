#!/bin/sh
# Runs the archcheck of an unpacked archive, of a checkout, or on PATH.
for binary in "$HELM_PLUGIN_DIR/archcheck" "$HELM_PLUGIN_DIR/bin/archcheck" "$(command -v archcheck)"; do
  if [ -f "$binary" ] && [ -x "$binary" ]; then
    exec "$binary" "$@"
  fi
done
echo "archcheck is not on PATH: install it, or run: make -C '$HELM_PLUGIN_DIR' build" >&2
exit 2
