#!/usr/bin/env bash
# Fails if `make generate` or `go mod tidy` would change anything. It works on a
# copy, so it leaves the tree alone and needs no Git.
set -euo pipefail
cd "$(dirname "$0")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
tar -c --exclude=./.git --exclude=./bin --exclude=./dist . | tar -x -C "$copy"
make -C "$copy" --no-print-directory generate
if ! diff -ru --exclude=.git --exclude=bin --exclude=dist . "$copy"; then
  echo "Generated files are out of date: run make generate" >&2
  exit 1
fi

find . \( -path ./bin -o -path ./dist \) -prune -o -name go.mod -print | while read -r module; do
  go -C "$(dirname "$module")" mod tidy -diff
done
