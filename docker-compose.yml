# One Kafka node, one processor, and their monitoring. Nothing asks for a login, so ports are published on loopback only.
services:
  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    volumes:
      - kafka-data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s
    stop_grace_period: 30s

  processor:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    command: run --brokers kafka:19092 --state-dir /var/lib/streamlineage --http-host 0.0.0.0 --http-port 9464
    restart: unless-stopped
    depends_on:
      kafka:
        condition: service_healthy
    ports:
      - 127.0.0.1:9464:9464
    volumes:
      - processor-state:/var/lib/streamlineage
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 60s
    # On SIGTERM the processor commits its last checkpoint before it exits.
    stop_grace_period: 45s

  serve:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    # --open goes with the port on loopback below. To publish it wider, give keys in its place: see docs/operate/access.md.
    command: serve --open --brokers kafka:19092 --state-dir /var/lib/streamlineage --http-host 0.0.0.0 --http-port 8080
    restart: unless-stopped
    depends_on:
      kafka:
        condition: service_healthy
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - serve-state:/var/lib/streamlineage
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/healthz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      # Anyone may look, and nobody can log in with the default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamlineage.json
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka-data:
  processor-state:
  serve-state:
  prometheus-data:
