services:
  migrate:
    image: ${BASE:-busybox}
    command: touch /data/orders
    volumes: [orders:/data]
  orders:
    image: ${COMPOSE_PROJECT_NAME}-orders
    ports: ["127.0.0.1:${ORDERS_PORT:-8002}:8000"]
    volumes: [orders:/data]
    stop_signal: SIGKILL
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: wget -qO- http://127.0.0.1:8000/health
      interval: 1s
volumes:
  orders:
