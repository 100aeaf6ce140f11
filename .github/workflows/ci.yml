# This workflow has passed actionlint, but has never been run. It publishes nothing.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run
      - run: make docs

  wheels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  test-wheel:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, platform: manylinux_2_17_x86_64 }
          - { os: ubuntu-24.04-arm, platform: manylinux_2_17_aarch64 }
          - { os: macos-15, platform: macosx_11_0_arm64 }
          - { os: macos-15-intel, platform: macosx_11_0_x86_64 }
          - { os: windows-2025, platform: win_amd64 }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist/
      - run: .github/test_wheel ${{ matrix.platform }}
        shell: bash

  test-musl-wheel:
    needs: wheels
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist/
      - run: docker run --rm -v "$PWD:/project" -w /project python:3.13-alpine .github/test_wheel musllinux_1_2_x86_64

  # `make portability` cannot cover this, because Zig's compiler needs file locks that Wine 8 lacks.
  build-on-windows:
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - run: python tests/installation_check.py
