name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        include:
          # Built in Ubuntu 22.04, so that the binaries need no newer glibc than 2.35.
          - {runner: ubuntu-24.04, container: "buildpack-deps:jammy"}
          - {runner: ubuntu-24.04-arm, container: "buildpack-deps:jammy"}
          - {runner: macos-15}
          - {runner: macos-15-intel}
          - {runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      # Spares Windows an assembler.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: release/version "$GITHUB_REF_NAME"
      - name: Install rustup, which the container lacks
        if: matrix.container
        run: |
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - run: release/binary files
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: files
          if-no-files-found: error

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with: {path: files, merge-multiple: true}
      - name: Push the image, and draft the release
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          release/assemble files "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$image"
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          release/image files "docker://$image:$(release/version)"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes files/*
