# Merge this into LibreChat's own librechat.yaml, and restart LibreChat.
mcpSettings:
  allowedAddresses:
    - ssh-mcp:8080

mcpServers:
  ssh:
    type: streamable-http
    url: http://ssh-mcp:8080/mcp
    serverInstructions: true
    # In milliseconds. It must be longer than the longest timeout_seconds that users need.
    timeout: 600000
    headers:
      X-SSH-Private-Key: "{{SSH_PRIVATE_KEY}}"
      X-SSH-Key-Passphrase: "{{SSH_KEY_PASSPHRASE}}"
      # If the gateway has a token, put the same one in LibreChat's .env:
      # Authorization: 'Bearer ${SSH_MCP_TOKEN}'
    customUserVars:
      SSH_PRIVATE_KEY:
        title: SSH private key
        description: The output of base64 -w0 for your private key file (not the .pub file)
      SSH_KEY_PASSPHRASE:
        title: Passphrase of the key
        description: If your key has none, enter any text
