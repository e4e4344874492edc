# Several replicas behind HAProxy, on the same port:
#   docker compose -f docker-compose.yml -f docker-compose.replicas.yml up

services:
  toolyard:
    ports: !reset []
    deploy:
      replicas: ${TOOLYARD_REPLICAS:-2}

  proxy:
    image: ${PROXY_IMAGE:-haproxy:3.2}
    ports:
      - 127.0.0.1:${TOOLYARD_PORT:-8080}:8080
    volumes:
      - ./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on:
      toolyard: {condition: service_healthy}
    healthcheck:
      # The image has no HTTP client.
      test:
        - CMD-SHELL
        - bash -c 'exec 3<>/dev/tcp/127.0.0.1/8081 && printf "GET / HTTP/1.0\r\n\r\n" >&3 && grep -q " 200 " <&3'
      interval: 2s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
