#!/usr/bin/env bash
# Runs the tests of the MySQL reader on MySQL 8.0 and on MariaDB, each on a server of its own.
# Arguments go to `go test`.
#
#   MYSQL_VERSIONS  "8.0 mariadb"
#   MYSQL_PORT      13306
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z ${MILLRACE_TEST_KAFKA:-} ]]; then
	scripts/servers.sh up kafka
	while IFS= read -r setting; do export "${setting?}"; done < <(scripts/servers.sh env kafka)
fi

export MILLRACE_SERVERS=native MYSQL_PORT=${MYSQL_PORT:-13306} MYSQL_VERSION
while IFS= read -r setting; do export "${setting?}"; done < <(scripts/servers.sh env mysql)
trap 'scripts/servers.sh down mysql' EXIT
for MYSQL_VERSION in ${MYSQL_VERSIONS:-8.0 mariadb}; do
	echo "MySQL $MYSQL_VERSION"
	scripts/servers.sh up mysql
	go test -count=1 -timeout=15m "$@" ./internal/replica ./mysql/binlog ./internal/capture ./services/aisfilter
	scripts/servers.sh down mysql
done
trap - EXIT
