#!/usr/bin/env bash
# Copies the chart's list of plugins into scheduler configurations, in place of what is under each "plugins:".
set -euo pipefail
plugins=$(dirname "$0")/../manifests/chart/files/plugins.yaml

for file in "$@"; do
  awk -v plugins="$plugins" '
    /^ *pluginConfig:/ { skipping = 0 }
    !skipping { print }
    /^ *plugins:( &plugins)?$/ {
      indent = substr($0, 1, index($0, "plugins:") - 1) "  "
      while ((getline line <plugins) > 0) print indent line
      close(plugins)
      skipping = 1
    }' "$file" >"$file.new"
  mv "$file.new" "$file"
done
