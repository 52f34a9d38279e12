# Servers for development and tests; `make up` starts them. The passwords are
# public, so every port is published on loopback only.
name: millrace

services:
  kafka:
    image: apache/kafka:${KAFKA_VERSION:-4.4.0}
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:${KAFKA_PORT:-9092}
    env_file: scripts/kafka/broker.env
    environment:
      KAFKA_LISTENERS: PLAINTEXT://:${KAFKA_PORT:-9092},CONTROLLER://127.0.0.1:29093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:29093
      KAFKA_HEAP_OPTS: -Xms256m -Xmx1g
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server 127.0.0.1:${KAFKA_PORT:-9092}
      # The check starts a JVM, which would disturb benchmarks if it kept running.
      start_period: 2m
      start_interval: 2s
      interval: 1h

  mysql:
    image: mysql:8.4
    command: --innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --binlog-expire-logs-seconds=86400
    ports:
      - 127.0.0.1:${MYSQL_PORT:-3306}:3306
    environment:
      MYSQL_ROOT_PASSWORD: millrace
    volumes:
      - ./scripts/mysql-init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      test: mysql --host=127.0.0.1 --user=millrace --password=millrace --execute='SELECT 1' millrace
      start_period: 2m
      start_interval: 1s
      interval: 1m

  redis:
    image: redis:8
    command: [redis-server, --save, ""]
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    healthcheck:
      test: redis-cli ping
      start_period: 1m
      start_interval: 1s
      interval: 1m
