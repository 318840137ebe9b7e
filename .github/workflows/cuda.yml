name: CUDA

# No pull request starts this workflow, so code from a fork does not reach the runner.
on:
  push:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: cuda-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cuda:
    name: Tests and nbval on CUDA
    if: vars.CUDA_RUNNER != '' # docs/cuda.md says how to attach one
    runs-on: ${{ vars.CUDA_RUNNER }}
    timeout-minutes: 45
    env:
      SHAPEBOOK_DEVICE: cuda
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      - name: Unit tests, then pytest --nbval chapters
        run: make test --keep-going
