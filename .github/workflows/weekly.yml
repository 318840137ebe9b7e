name: Weekly

# The book on versions that requirements.txt does not pin. A failure here blocks nothing.
on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  unpinned:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: The newest torch and other dependencies
            python: "3.x"
            torch: torch
            targets: test book
          - name: Colab's Python and torch
            python: "3.13"
            torch: torch==2.11.*
            targets: test-install
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
      - run: make --keep-going ${{ matrix.targets }}
        env:
          PACKAGES: "'${{ matrix.torch }}' -e '.[dev]'"
          PIP_NO_CACHE_DIR: "1"
