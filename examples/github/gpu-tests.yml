# Goes in .github/workflows. The repository variable ZEMOCK_GIT is the URL of zemock's repository.
name: GPU tests
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    env:
      ONEAPI_DEVICE_SELECTOR: "level_zero:*"
      ZEMOCK_GIT: ${{ vars.ZEMOCK_GIT }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y libze-dev
      - run: cargo install --locked --git "$ZEMOCK_GIT" zemock
      - run: cmake -B build && cmake --build build
      - run: zemock run -t aurora --check --report findings.json -- ctest --test-dir build --output-on-failure
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: findings
          path: findings.json
