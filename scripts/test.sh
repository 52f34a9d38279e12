#!/usr/bin/env bash
# Runs every test, against real servers where they can be started. Arguments go
# to `go test`. A server whose MILLRACE_TEST_ variable is set is used as it is.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=
for server in kafka mysql redis; do
	variable=MILLRACE_TEST_$(echo "$server" | tr '[:lower:]' '[:upper:]')
	if [[ -n ${!variable:-} ]]; then
		continue
	elif scripts/servers.sh up "$server"; then
		while IFS= read -r setting; do export "${setting?}"; done < <(scripts/servers.sh env "$server")
	else
		missing+="${missing:+, }$server"
	fi
done

# Tests of secured clusters start a broker of their own, and others compare with Kafka's other clients.
MILLRACE_TEST_KAFKA_JARS=${MILLRACE_TEST_KAFKA_JARS:-$(scripts/servers.sh jars)} || missing+="${missing:+, }Kafka's jars (Java and Maven)"
export MILLRACE_TEST_KAFKA_JARS
command -v kcat >/dev/null || missing+="${missing:+, }kcat"
command -v chromium >/dev/null || missing+="${missing:+, }chromium"

status=0
# -count=1: Go's test cache knows neither the servers nor the binaries that tests build.
scripts/each-module.sh go test -count=1 -timeout=15m "$@" ./... || status=1

if [[ -n $missing ]]; then
	echo "LEFT OUT: the tests that need $missing, which could not be started or found; for a server, \`make up\` says why." >&2
	if [[ ${CI:-} == true ]]; then
		echo "With CI=true that is a failure." >&2
		status=1
	fi
fi
exit $status
