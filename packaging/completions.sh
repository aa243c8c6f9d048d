#!/bin/sh
# Writes the shell completions that the packages carry into the folder $1.
set -eu
mkdir -p "$1"
for shell in bash zsh fish powershell; do
  CGO_ENABLED=0 go run -trimpath ./cmd/archcheck completion "$shell" >"$1/archcheck.$shell"
done
mv "$1/archcheck.powershell" "$1/archcheck.ps1"
