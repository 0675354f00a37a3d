name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: .ci/wheels
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  # Each wheel runs the main example on its own system, away from the checkout. A forced engine raises if it is absent.
  run:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-15-intel, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          path: checkout
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install numpy h5py tqdm
      - run: python -m pip install --no-index --only-binary layerkit --find-links dist layerkit
      - run: python checkout/examples/digits.py
        env:
          LAYERKIT_ENGINE: native
