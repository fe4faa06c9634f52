# Goes in .github/workflows. Replace OWNER with the account that has zemock's repository.
name: GPU tests
on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y libze-dev
      - uses: OWNER/zemock@v0.1.0
        with:
          topology: aurora
          sarif: findings.sarif
          run: |
            cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo
            cmake --build build
            ctest --test-dir build --output-on-failure
      - uses: github/codeql-action/upload-sarif@v4
        if: always() && hashFiles('findings.sarif') != ''
        with:
          sarif_file: findings.sarif
