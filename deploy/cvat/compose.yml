# Adds nginx to CVAT's network, where the function reaches it as http://tvseg-proxy:8080.
#   docker compose -f docker-compose.yml -f deploy/cvat/compose.yml up --build --detach

services:
  nginx:
    networks:
      default: {}
      cvat:
        aliases: [tvseg-proxy]

networks:
  cvat:
    name: cvat_cvat
    external: true
