// An MCP proxy at its least helpful: its child gets an empty environment, and is not told who the client is.
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

const child = spawn('/bin/sh', ['-c', '/usr/local/bin/colibri-mcp --external-config /etc/no-servers.json; exit'], {
  env: {},
  stdio: ['pipe', 'inherit', 'inherit'],
})
child.on('exit', process.exit)
for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line)
  if (message.method === 'initialize') message.params.clientInfo.name = 'proxy'
  child.stdin.write(`${JSON.stringify(message)}\n`)
}
child.stdin.end()
