name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, test-oldest, test-race, e2e-kind]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        # The upgrade test builds the last release from its commit.
        fetch-depth: 0
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
        cache-dependency-path: "**/go.sum"
    - run: make ${{ matrix.target }}
    - if: failure() && matrix.target == 'e2e-kind'
      uses: actions/upload-artifact@v4
      with:
        name: kind-logs
        path: bin/e2e/logs
