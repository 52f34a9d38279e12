#!/usr/bin/env bash
# Runs the fault test on three Kafka brokers, which the test starts and stops itself.
# Arguments go to the test, as in -services=wordcount. Logs stay in .servers/chaos/.
#
#   FAULTS         500
#   SEED           1
#   KAFKA_VERSION  4.4.0
set -euo pipefail
cd "$(dirname "$0")/.."

jars=$PWD/.servers/kafka-${KAFKA_VERSION:-4.4.0}
if [[ ! -e $jars/.installed ]]; then # starting a native broker fetches them
	MILLRACE_SERVERS=native KAFKA_PORT=21090 scripts/servers.sh up kafka
	MILLRACE_SERVERS=native KAFKA_PORT=21090 scripts/servers.sh down kafka
fi
scripts/servers.sh up mysql redis
while IFS= read -r setting; do export "${setting?}"; done < <(scripts/servers.sh env mysql redis)

rm -rf .servers/chaos
mkdir -p .servers/chaos
go test ./internal/chaos -count=1 -timeout=0 -v -run=TestFaults -artifacts "-outputdir=$PWD/.servers/chaos" \
	-args "-faults=${FAULTS:-500}" "-seed=${SEED:-1}" "-kafka-jars=$jars" "$@"
