#!/usr/bin/env bash
# Runs a command in every Go module of the repository, and fails if any run fails.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
while IFS= read -r -u 3 file; do
	(cd "$(dirname "$file")" && "$@" 3<&-) || status=1
done 3< <(find . \( -name '.?*' -o -name testdata \) -prune -o -name go.mod -print | sort -r)
exit $status
