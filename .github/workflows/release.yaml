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
        # The older Ubuntu, so that the binaries need no newer glibc than 2.35.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    env:
      # Spares Windows an assembler.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: release/version "$GITHUB_REF_NAME"
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - run: release/binary files
      - uses: actions/upload-artifact@v4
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
      - uses: actions/download-artifact@v5
        with: {path: files, merge-multiple: true}
      - name: Push the image, and draft the release
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          release/assemble files "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$image"
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          release/image files "docker://$image:$(release/version)"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes files/*
