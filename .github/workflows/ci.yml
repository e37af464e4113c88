name: CI

on:
  push:
    branches: [main]
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # go.mod names the oldest patch that works. A release is built with the newest.
  GO_VERSION: 1.26.x

jobs:
  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [test, race, lint --keep-going, image]
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-go@v7
        if: matrix.target != 'image'
        with:
          go-version: ${{ env.GO_VERSION }}
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v3
        if: startsWith(matrix.target, 'lint')
        with: { init-shell: none }
      - run: make ${{ matrix.target }}

  e2e:
    name: make e2e
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # e2e/machines starts a Docker engine of its own, as root, from Debian 12's packages.
    # That engine keeps its data in /tmp, which must not be an overlay.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --cgroupns=host --init --volume /tmp
    env:
      # Git does not trust a checkout that belongs to the runner's user.
      GOFLAGS: -buildvcs=false
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-go@v7
        with:
          go-version: ${{ env.GO_VERSION }}
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v3
        with: { init-shell: none }
      - run: make e2e
      - run: make chaos ROUNDS=0

  vm:
    name: make vm
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # e2e/vm runs libvirt, as root, and builds its guests' image from Debian 12's packages.
    # Each libvirtd mounts overlays from /tmp, which must not be an overlay itself.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --init --volume /tmp
    env:
      # Git does not trust a checkout that belongs to the runner's user.
      GOFLAGS: -buildvcs=false
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-go@v7
        with:
          go-version: ${{ env.GO_VERSION }}
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v3
        with: { init-shell: none }
      - run: make vm TESTFLAGS=-v

  macos:
    name: make dist on macOS
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-go@v7
        with:
          go-version: ${{ env.GO_VERSION }}
      - uses: mamba-org/setup-micromamba@v3
        with: { init-shell: none }
      - run: make dist VERSION=dev PLATFORMS=darwin/arm64
      - name: Run the demo from the archive
        working-directory: dist
        run: |
          shasum -a 256 -c checksums.txt
          tar -xzf drover_dev_darwin_arm64.tar.gz -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          drover_dev_darwin_arm64/drover demo

  packages:
    name: Publish the image and the chart
    if: github.ref_type == 'tag'
    needs: [check, e2e, vm, macos]
    runs-on: ubuntu-24.04
    # The build for arm64 is emulated.
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      # The runner has Helm. The chart is packaged first, so that a broken one publishes nothing.
      - run: make chart
      - uses: docker/setup-qemu-action@v4
        with: { platforms: arm64, cache-image: false }
      - uses: docker/setup-buildx-action@v4
        id: buildx
        with: { cache-binary: false }
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: make image IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" IMAGE_FLAGS='--platform linux/amd64,linux/arm64 --push'
        env:
          BUILDX_BUILDER: ${{ steps.buildx.outputs.name }}
      # Helm falls back on Docker's login.
      - run: helm push dist/*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"

  release:
    name: Publish the archives
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      # Nothing that another run left in a cache goes into a release.
      - uses: actions/setup-go@v7
        with:
          go-version: ${{ env.GO_VERSION }}
          check-latest: true
          cache: false
      - uses: mamba-org/setup-micromamba@v3
        with: { init-shell: none }
      - run: make dist
      - run: gh release create "$VERSION" dist/* --verify-tag --generate-notes --prerelease=${{ contains(github.ref_name, '-') }}
        env:
          GH_TOKEN: ${{ github.token }}
