name: Pull request
on: pull_request
permissions:
  contents: read
concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - run: sudo apt-get update -qq
      - run: .ci/run portable
        # The login shell has micromamba on its PATH.
        shell: bash -el {0}
