# The whole stack, with sample traffic:
#
#   docker compose up --build --scale orderjoin=3
#
# `make up` starts only the three servers. The passwords and the token are
# public, so every port is published on loopback only.
name: millrace

x-environment: &environment
  MILLRACE_BROKERS: kafka:9192
  MILLRACE_MYSQL: millrace:millrace@tcp(mysql:3306)/millrace
  MILLRACE_REDIS: redis:6379
  MILLRACE_HTTP_TOKEN: millrace

x-prepared: &prepared
  prepare: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

# Each copy gets a free port and a state volume of its own, so any service can be scaled.
x-service: &service
  environment: *environment
  depends_on: *prepared
  ports: ["127.0.0.1::7480"]
  mem_limit: 512m
  stop_grace_period: 60s
  restart: on-failure

x-tool: &tool
  environment: *environment
  depends_on: *prepared
  healthcheck: {disable: true}
  restart: on-failure

services:
  kafka:
    image: apache/kafka:${KAFKA_VERSION:-4.4.0}
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:${KAFKA_PORT:-9092}
    env_file: scripts/kafka/broker.env
    environment:
      # The host and the other containers know the broker by different addresses.
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LISTENERS: PLAINTEXT://:${KAFKA_PORT:-9092},INTERNAL://:9192,CONTROLLER://127.0.0.1:29093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:${KAFKA_PORT:-9092},INTERNAL://kafka:9192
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

  prepare:
    <<: *tool
    build: {context: ., args: {PROGRAM: deploy/traffic}}
    command: [prepare, /schema.sql]
    volumes:
      - ./services/orderjoin/schema.sql:/schema.sql:ro
    depends_on:
      kafka: {condition: service_healthy}
      mysql: {condition: service_healthy}
    restart: "no"

  traffic:
    <<: *tool
    build: {context: ., args: {PROGRAM: deploy/traffic}}
    command: [run]

  capture:
    <<: *tool
    build: {context: ., args: {PROGRAM: cmd/millrace}}
    command: [capture, ordermain, orderdetail]

  orderjoin:
    <<: *service
    build: {context: ., args: {PROGRAM: services/orderjoin}}
    command: [run, --paid-status=1, --standbys=1]

  wordcount:
    <<: *service
    build: {context: ., args: {PROGRAM: services/wordcount}}
    command: [run]

  ctireport:
    <<: *service
    build: {context: ., args: {PROGRAM: services/ctireport}}
    command: [run]

  aisfilter:
    <<: *service
    build: {context: ., args: {PROGRAM: services/aisfilter}}
    command: [run]
