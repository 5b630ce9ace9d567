# Written by dalas; `dalas compose NETWORK --out DIR` writes one for any network.
#
#   docker compose up --build --detach    start the nodes
#   docker compose run --rm coordinator   open the console; `save NAME` writes to ./results
#   docker compose down --volumes         stop them, and forget their keys

x-node: &node
  image: ${COMPOSE_PROJECT_NAME:-dalas}-dalas
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  pull_policy: never
  depends_on:
    setup: {condition: service_completed_successfully}
  restart: unless-stopped
  healthcheck:
    test: [CMD, python, -S, -c, 'import socket; socket.create_connection((''127.0.0.1'', 7700), 2).recv(1)']
    interval: 5s
    timeout: 5s
    start_period: 60s
services:
  setup:
    image: ${COMPOSE_PROJECT_NAME:-dalas}-dalas
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    build:
      context: .
      args: {BASE_IMAGE: '${BASE_IMAGE:-python:3.12-slim}'}
    entrypoint: [python, -m, dalas.container.provision]
    command: [demo]
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    environment: {TMPDIR: /spool}
    volumes: ['coordinator:/parties/coordinator', 'node-n01:/parties/node-n01', 'node-n02:/parties/node-n02', 'node-n03:/parties/node-n03', 'node-n04:/parties/node-n04', 'node-n05:/parties/node-n05', 'node-n06:/parties/node-n06', 'node-n07:/parties/node-n07', 'node-n08:/parties/node-n08', 'node-n09:/parties/node-n09', 'node-n10:/parties/node-n10', 'node-n11:/parties/node-n11', 'node-n12:/parties/node-n12', 'spool:/spool']
  coordinator:
    image: ${COMPOSE_PROJECT_NAME:-dalas}-dalas
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    pull_policy: never
    profiles: [console]
    depends_on:
      setup: {condition: service_completed_successfully}
    entrypoint: [python, -m, dalas.container.as_host_user]
    command: [console]
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, SETUID, SETGID]
    volumes:
    - coordinator:/parties/coordinator:ro
    - ./results:/results
    - type: bind
      source: ./docker-compose.yml
      target: /host/docker-compose.yml
      read_only: true
      bind: {create_host_path: false}
  node-n01:
    <<: *node
    command: [node, /parties/node-n01/network.toml, --id=n01, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n01:/parties/node-n01:ro']
  node-n02:
    <<: *node
    command: [node, /parties/node-n02/network.toml, --id=n02, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n02:/parties/node-n02:ro']
  node-n03:
    <<: *node
    command: [node, /parties/node-n03/network.toml, --id=n03, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n03:/parties/node-n03:ro']
  node-n04:
    <<: *node
    command: [node, /parties/node-n04/network.toml, --id=n04, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n04:/parties/node-n04:ro']
  node-n05:
    <<: *node
    command: [node, /parties/node-n05/network.toml, --id=n05, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n05:/parties/node-n05:ro']
  node-n06:
    <<: *node
    command: [node, /parties/node-n06/network.toml, --id=n06, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n06:/parties/node-n06:ro']
  node-n07:
    <<: *node
    command: [node, /parties/node-n07/network.toml, --id=n07, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n07:/parties/node-n07:ro']
  node-n08:
    <<: *node
    command: [node, /parties/node-n08/network.toml, --id=n08, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n08:/parties/node-n08:ro']
  node-n09:
    <<: *node
    command: [node, /parties/node-n09/network.toml, --id=n09, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n09:/parties/node-n09:ro']
  node-n10:
    <<: *node
    command: [node, /parties/node-n10/network.toml, --id=n10, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n10:/parties/node-n10:ro']
  node-n11:
    <<: *node
    command: [node, /parties/node-n11/network.toml, --id=n11, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n11:/parties/node-n11:ro']
  node-n12:
    <<: *node
    command: [node, /parties/node-n12/network.toml, --id=n12, --keys=/parties, '--bind=tcp://0.0.0.0:7700', '--share=${DALAS_SHARE:-audio}']
    volumes: ['node-n12:/parties/node-n12:ro']
networks:
  default: {internal: true}
volumes:
  coordinator: {}
  node-n01: {}
  node-n02: {}
  node-n03: {}
  node-n04: {}
  node-n05: {}
  node-n06: {}
  node-n07: {}
  node-n08: {}
  node-n09: {}
  node-n10: {}
  node-n11: {}
  node-n12: {}
  spool: {}
