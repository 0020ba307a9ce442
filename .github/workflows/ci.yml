name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    # Naming it turns on pipefail.
    shell: bash

env:
  CARGO_INCREMENTAL: 0

jobs:
  checks:
    name: Linters and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # .ci/run installs Debian's packages, as root. This release has Python 3.11 and Java 17.
    container:
      image: rust:1.100-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install what .ci/run needs
        run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -qq --no-install-recommends openjdk-17-jdk-headless python3-venv
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  live:
    name: Tests on SQL Server 2022
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 17
      - name: Install Rust
        run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      - name: Build
        run: cargo test --locked --features lake --no-run
      # This accepts Microsoft's licence for the Developer edition. The seed makes the database.
      - name: Start SQL Server
        id: server
        run: |
          docker/make-env > .env
          docker compose run --rm -T seed
          password=$(sed -n 's/^MSSQL_SA_PASSWORD=//p' .env)
          echo "::add-mask::$password"
          echo "PARQWAY_TEST_DATABASE_URL=Server=127.0.0.1,1433;Database=parqway;User Id=sa;Password=$password;TrustServerCertificate=true" >> "$GITHUB_ENV"
      - name: Unit and behaviour suites, with the tests that no tape can hold
        run: cargo test --locked --features lake --no-fail-fast -- --include-ignored
      - name: Interop suite
        if: ${{ !cancelled() && steps.server.outcome == 'success' }}
        run: tests/interop/run --quiet
      - name: Show the server's log
        if: ${{ failure() && steps.server.outcome != 'skipped' }}
        run: docker compose logs --tail 200

  package:
    name: cargo install
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - name: Install Rust
        run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: tests/install

  image:
    name: Docker image
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build it, and start it on SQL Server
        run: |
          docker/make-env > .env
          docker compose up --build --wait
      - name: Export a table, load it back, and run a job
        env:
          URL: http://127.0.0.1:8080
        run: |
          token=$(docker compose exec -T parqway parqway token --scope read,write,query)
          call() { curl --fail-with-body -sS -H "Authorization: Bearer $token" "$@"; }

          test "$(docker compose exec -T parqway id -u)" = 10001
          test "$(curl -sS -o /dev/null -w '%{http_code}' "$URL/v1/tables")" = 401
          call -o sales.parquet "$URL/v1/tables/sales"
          call --data-binary @sales.parquet "$URL/v1/tables/sales_copy?mode=create" | jq -e '.rows == 1000000'

          id=$(call "$URL/v1/jobs" -d '{"export": {"sql": "SELECT count(*) AS n FROM sales_copy", "format": "jsonl"}}' | jq -r .id)
          for _ in {1..60}; do
            state=$(call "$URL/v1/jobs/$id" | jq -r .state)
            [ "$state" != "done" ] || break
            sleep 1
          done
          call "$URL/v1/jobs/$id/result" | jq -e '.n == 1000000'
      - name: Show the logs
        if: ${{ failure() }}
        run: docker compose logs --tail 200
