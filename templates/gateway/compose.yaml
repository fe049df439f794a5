# No port is published: only containers on LibreChat's network reach the gateway, as http://ssh-mcp:8080/mcp.
name: ssh-mcp

services:
  ssh-mcp:
    build:
      context: ../..
      dockerfile: templates/gateway/Dockerfile
    restart: unless-stopped
    environment:
      SSH_MCP_ALLOWED_HOSTS: ssh-mcp
      SSH_MCP_TOKEN: ${SSH_MCP_TOKEN:-}
    volumes:
      - pins:/data
    networks:
      - librechat
    read_only: true
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # A core dump would put users' keys on disk.
    ulimits:
      core: 0
    # Longer than SSH_MCP_SHUTDOWN_SECONDS.
    stop_grace_period: 320s

volumes:
  pins:

networks:
  librechat:
    external: true
    name: ${LIBRECHAT_NETWORK:-librechat_default}
