# A tag such as v1.2.3 publishes to npm. A run by hand stops at the tarball, which is how
# the first version is published: see docs/contributing.md.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  addon:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2022]
    runs-on: ${{ matrix.runner }}
    # An addon can need the C library that it was built on. Built on Debian 12, it needs glibc 2.34.
    container: ${{ startsWith(matrix.runner, 'ubuntu') && 'rust:1-bookworm' || '' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - run: npm run build
      - run: node scripts/test.mjs behaviour
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.runner }}
          path: dist/native/*.node
          if-no-files-found: error

  tarball:
    needs: addon
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag names the package's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq --raw-output .version package.json)"
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: npm test -- install
      - uses: actions/download-artifact@v5
        with:
          pattern: addon-*
          merge-multiple: true
          path: dist/native
      # npm's trusted publishing refuses a package that does not name the repository it comes from.
      - run: npm pkg set repository.type=git repository.url="git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      # With scripts, `prepare` would build again and replace this platform's addon.
      - run: npm pack --ignore-scripts
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: paceline-*.tgz
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: tarball
    runs-on: ubuntu-24.04
    permissions:
      # For npm's trusted publishing, which needs no stored token.
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          name: tarball
      - run: npm publish ./paceline-*.tgz
