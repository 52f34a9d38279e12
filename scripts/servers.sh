#!/usr/bin/env bash
# Runs the real servers that tests and benchmarks use, on loopback.
#
#   scripts/servers.sh up   [kafka] [mysql] [redis]   start them, and wait until they answer
#   scripts/servers.sh down [kafka] [mysql] [redis]   stop them, and delete their data
#   scripts/servers.sh env  [kafka] [mysql] [redis]   print the variables that tests read
#   scripts/servers.sh jars                           fetch Kafka's jars, and print their directory
#
# With no name it means all three. Give `down` the ports that `up` had.
#
#   KAFKA_VERSION     4.4.0
#   KAFKA_PORT        9092; the controller takes the next port
#   MYSQL_VERSION     8.4; natively also 8.0, or mariadb for the one that this system has installed
#   MYSQL_PORT        3306
#   REDIS_PORT        6379
#   MILLRACE_SERVERS  docker or native. By default: native if a native server has been
#                     started here and not stopped, else docker if an engine answers, else native
#
# Native servers come from Maven Central and conda-forge, and live in .servers/.
# One that is not running starts empty, whatever an earlier run left behind.
set -euo pipefail
cd "$(dirname "$0")/.."

export KAFKA_VERSION=${KAFKA_VERSION:-4.4.0}
export KAFKA_PORT=${KAFKA_PORT:-9092} MYSQL_PORT=${MYSQL_PORT:-3306} REDIS_PORT=${REDIS_PORT:-6379}
home=$(pwd -P)/.servers
kafka_home=$home/kafka-$KAFKA_VERSION
MYSQL_VERSION=${MYSQL_VERSION:-8.4}
mysql_home=$home/mysql
[[ $MYSQL_VERSION == 8.4 ]] || mysql_home+=-$MYSQL_VERSION

die() {
	echo "servers: $*" >&2
	exit 1
}

need() { command -v "$1" >/dev/null || die "$1 is not installed; install $2, or start a Docker engine"; }

port_variable() { echo "$1_PORT" | tr '[:lower:]' '[:upper:]'; }

# select_server sets the variables that the functions below work on.
select_server() {
	local variable
	name=$1
	variable=$(port_variable "$name")
	port=${!variable}
	[[ $port =~ ^[1-9][0-9]{0,4}$ && $port -lt 65535 ]] || die "$variable is '$port'; want a port from 1 to 65534"
	dir=$home/run/$name-$port
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

require_free() {
	! listening "$1" ||
		die "$name needs port $1, which another program has; stop that program, or set $(port_variable "$name") to a free port"
}

# logged runs a command quietly, and points to its output if it fails.
logged() {
	local what=$1 log=$home/$name-setup.log
	shift
	"$@" >"$log" 2>&1 || die "could not $what; see $log"
}

# running trusts a pid only if its command line names the server's directory,
# because the number in a stale file may belong to another process by now.
running() {
	[[ -s $dir/pid ]] && [[ $(ps -ww -o args= -p "$(<"$dir/pid")" 2>/dev/null) == *"$dir/"* ]]
}

# spawn detaches a server from this shell's process group, terminal and open files.
spawn() {
	(
		set -m
		nohup "$@" </dev/null >"$dir/log" 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- &
		echo $! >"$dir/pid"
	)
}

conda_install() {
	local prefix=$1
	shift
	[[ -e $prefix/.installed ]] && return
	need micromamba it
	echo "installing $* from conda-forge"
	rm -rf "${prefix:?}"
	logged "install $*" micromamba create --yes --root-prefix "$home/mamba" --prefix "$prefix" \
		--override-channels --channel conda-forge "$@"
	touch "$prefix/.installed"
}

install_kafka() {
	need java "Java 25"
	[[ -e $kafka_home/.installed ]] && return
	need mvn Maven
	echo "installing Kafka $KAFKA_VERSION from Maven Central"
	rm -rf "$kafka_home"
	logged "fetch Kafka $KAFKA_VERSION" mvn --batch-mode --file scripts/kafka/pom.xml \
		"-Dkafka.version=$KAFKA_VERSION" "-DoutputDirectory=$kafka_home" -DincludeScope=runtime \
		org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies
	touch "$kafka_home/.installed"
}

start_kafka() {
	local controller=127.0.0.1:$((port + 1))
	require_free $((port + 1))
	{
		sed -n 's/^KAFKA_//p' scripts/kafka/broker.env | awk -F= '{ gsub("_", ".", $1); print tolower($1) "=" $2 }'
		echo "listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://$controller"
		echo "advertised.listeners=PLAINTEXT://127.0.0.1:$port"
		echo "controller.quorum.voters=1@$controller"
		echo "log.dirs=$dir/data"
	} >"$dir/server.properties"
	echo "$KAFKA_VERSION" >"$dir/version"
	logged "format Kafka's storage" java -cp "$kafka_home/*" kafka.tools.StorageTool format \
		--cluster-id bWlsbHJhY2UtZGV2LWthZg --config "$dir/server.properties"
	spawn java -Xms256m -Xmx1g -Djava.net.preferIPv4Stack=true \
		-Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
		-cp "$kafka_home/*" kafka.Kafka "$dir/server.properties"
}

# Sends an ApiVersions request, which a broker answers only once it has started.
answers_kafka() (
	exec 3<>"/dev/tcp/127.0.0.1/$port" &&
		printf '\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff' >&3 &&
		read -r -t 2 -n 1 <&3
)

install_mysql() {
	if [[ $MYSQL_VERSION == mariadb ]]; then
		PATH+=:/usr/sbin
		command -v mariadbd mariadb >/dev/null || die "MariaDB is not installed; on Debian, install mariadb-server-core and mariadb-client-core"
	else
		conda_install "$mysql_home" "mysql-server=$MYSQL_VERSION" "mysql-client=$MYSQL_VERSION"
	fi
}

start_mariadb() {
	local common=(--no-defaults "--datadir=$dir/data")
	((EUID != 0)) || common+=(--user=root)
	logged "initialise MariaDB" mariadb-install-db "${common[@]}" --skip-test-db
	spawn mariadbd "${common[@]}" "--init-file=$PWD/scripts/mysql-init.sql" --bind-address=127.0.0.1 "--port=$port" --socket= \
		--character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=2 --log-bin=binlog --binlog-format=ROW --server-id=1
}

start_mysql() {
	echo "$MYSQL_VERSION" >"$dir/version"
	if [[ $MYSQL_VERSION == mariadb ]]; then
		start_mariadb
		return
	fi
	# conda-forge builds MySQL with utf8mb3 as the default; stock MySQL has utf8mb4.
	local mysqld=("$mysql_home/bin/mysqld" --no-defaults "--datadir=$dir/data"
		--character-set-server=utf8mb4 --collation-server=utf8mb4_0900_ai_ci)
	((EUID != 0)) || mysqld+=(--user=root)
	logged "initialise MySQL" "${mysqld[@]}" --initialize-insecure "--init-file=$PWD/scripts/mysql-init.sql"
	spawn "${mysqld[@]}" --bind-address=127.0.0.1 "--port=$port" --socket= --mysqlx=OFF \
		--innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --binlog-expire-logs-seconds=86400
}

answers_mysql() {
	local client=$mysql_home/bin/mysql
	[[ $MYSQL_VERSION != mariadb ]] || client=mariadb
	"$client" --no-defaults --host=127.0.0.1 "--port=$port" --connect-timeout=2 \
		--user=millrace --password=millrace --execute='SELECT 1' millrace
}

install_redis() { conda_install "$home/redis" redis-server; }

start_redis() {
	spawn "$home/redis/bin/redis-server" --bind 127.0.0.1 --port "$port" --dir "$dir/" --save '' --set-proc-title no
}

answers_redis() { [[ $("$home/redis/bin/redis-cli" -h 127.0.0.1 -p "$port" ping) == PONG ]]; }

native_up() {
	need ps procps
	if ! running; then
		require_free "$port"
		mkdir -p "$home"
		"install_$name"
		rm -rf "$dir"
		mkdir -p "$dir"
		"start_$name"
	elif [[ $name == kafka && $(<"$dir/version") != "$KAFKA_VERSION" ]]; then
		die "Kafka $(<"$dir/version") runs on port $port; set KAFKA_PORT to start $KAFKA_VERSION beside it, or run make down"
	elif [[ $name == mysql && -e $dir/version && $(<"$dir/version") != "$MYSQL_VERSION" ]]; then
		die "MySQL $(<"$dir/version") runs on port $port; set MYSQL_PORT to start $MYSQL_VERSION beside it, or run make down"
	fi
	local deadline=$((SECONDS + 180))
	until "answers_$name" >/dev/null 2>&1; do
		sleep 0.25
		running || die "$name exited while starting; see $dir/log"
		((SECONDS < deadline)) || die "$name did not answer in 3 minutes; see $dir/log"
	done
}

# The data is deleted next, so a clean shutdown would only cost time.
native_down() {
	if running; then
		kill -KILL "$(<"$dir/pid")"
		while running || listening "$port"; do sleep 0.1; done
	fi
	rm -rf "$dir"
	rmdir "$home/run" 2>/dev/null || true
}

# Each server is a Compose project of its own, so that two on different ports can coexist.
compose() { docker compose --file docker-compose.yml --project-name "millrace-$name-$port" "$@"; }

docker_up() {
	[[ $name != mysql || $MYSQL_VERSION == 8.4 ]] || die "MySQL $MYSQL_VERSION runs only natively; set MILLRACE_SERVERS=native"
	[[ -n $(compose ps --quiet --status running "$name") ]] || require_free "$port"
	compose up --detach --wait "$name" ||
		die "Docker Compose could not start $name; see above, or set MILLRACE_SERVERS=native"
}

docker_down() { compose down --volumes; }

print_env() {
	case $name in
	kafka)
		echo "MILLRACE_TEST_KAFKA=127.0.0.1:$port"
		[[ ! -e $kafka_home/.installed ]] || echo "MILLRACE_TEST_KAFKA_JARS=$kafka_home"
		;;
	redis) echo "MILLRACE_TEST_REDIS=127.0.0.1:$port" ;;
	mysql)
		echo "MILLRACE_TEST_MYSQL=millrace:millrace@tcp(127.0.0.1:$port)/millrace"
		echo "MILLRACE_TEST_MYSQL_ADMIN=root:millrace@tcp(127.0.0.1:$port)/"
		;;
	esac
}

choose_runner() {
	case ${MILLRACE_SERVERS:-} in
	native) echo native ;;
	docker)
		docker_runs || die "MILLRACE_SERVERS is docker, but no engine with Compose answers; start one, or set it to native"
		echo docker
		;;
	'') if [[ ! -d $home/run ]] && docker_runs; then echo docker; else echo native; fi ;;
	*) die "MILLRACE_SERVERS is '$MILLRACE_SERVERS'; want docker or native" ;;
	esac
}

docker_runs() { docker compose version >/dev/null 2>&1 && docker info >/dev/null 2>&1; }

action=${1:-}
[[ $action =~ ^(up|down|env|jars)$ ]] || die "usage: scripts/servers.sh up|down|env|jars [kafka] [mysql] [redis]"
shift
(($#)) || set -- kafka mysql redis
[[ $KAFKA_VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "KAFKA_VERSION is '$KAFKA_VERSION'; want a release such as 4.4.0"
[[ $MYSQL_VERSION =~ ^(8\.0|8\.4|mariadb)$ ]] || die "MYSQL_VERSION is '$MYSQL_VERSION'; want 8.4, 8.0 or mariadb"
for server; do
	[[ $server =~ ^(kafka|mysql|redis)$ ]] || die "there is no server '$server'; want kafka, mysql or redis"
	select_server "$server"
done

if [[ $action == jars ]]; then
	select_server kafka
	mkdir -p "$home"
	install_kafka >&2
	echo "$kafka_home"
	exit
fi

[[ $action == env ]] || runner=$(choose_runner)
for server; do
	select_server "$server"
	if [[ $action == env ]]; then
		print_env
	else
		"${runner}_$action"
		echo "$name is $action on 127.0.0.1:$port"
	fi
done
