name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the tools
        run: |
          sudo apt-get update && sudo apt-get install -y libze-dev clang-15 llvm-spirv-15
          pip install 'maturin>=1.9,<2'
          echo "ZEMOCK_SYSROOT=$(.ci/sysroot "$RUNNER_TEMP/sysroot")" >>"$GITHUB_ENV"
      - name: Build the wheel and the archive
        run: cargo xtask dist --sysroot "$ZEMOCK_SYSROOT"
      - name: Test the wheel
        run: |
          pip install target/dist/*.whl dpnp pytest pytest-cov pytest-timeout pytest-xdist
          pytest -n auto python/tests
          pytest --zemock aurora --zemock-check examples/pytest
      # There is an archive of this name only if the tag is the version in Cargo.toml.
      - id: archive
        run: echo "path=target/dist/zemock-${GITHUB_REF_NAME#v}-x86_64-linux.tar.gz" >>"$GITHUB_OUTPUT"
      - name: Test the archive and the action
        uses: ./
        with:
          archive: ${{ steps.archive.outputs.path }}
          run: |
            cmake -S examples/ctest -B build
            cmake --build build
            ctest --test-dir build --output-on-failure
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: |
          sha256sum zemock-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "CHANGELOG.md lists the changes." zemock-* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
