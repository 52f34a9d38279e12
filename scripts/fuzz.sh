#!/usr/bin/env bash
# Runs each fuzz target for FUZZ_TIME (30s), and fails if any finds something.
# `go test` keeps the input in the package's testdata/fuzz/, as a test from then on.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
for dir in $(go list -f '{{.Dir}}' ./... | sed "s|^$PWD|.|"); do
	for target in $(cat "$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p'); do
		echo "== $dir $target"
		go test "$dir" -run='^$' "-fuzz=^$target\$" "-fuzztime=${FUZZ_TIME:-30s}" -fuzzminimizetime=2s || status=1
	done
done
exit $status
