// An MCP server that says what it is told to. Its argument is the text of its first listing's result.
//   print(text)         prints the text, with ID for the call's id
//   mirror(…)           gives the line of the request, as text and as structured content
//   offer(listing)      takes another listing, and announces it
//   big(bytes)          gives so much text
//   run(script)         runs a shell script on its own stdout and stderr
import { spawn } from 'node:child_process'
import { writeSync } from 'node:fs'
import { createInterface } from 'node:readline'

const OWN = ['print', 'mirror', 'offer', 'big', 'run'].map((name) => ({ name, inputSchema: { type: 'object' } }))
let listing = process.argv[2] ?? JSON.stringify({ tools: OWN })
// Blocking, as in most languages. Its stdout is left alone, which Node would switch to non-blocking.
const print = (text) => writeSync(1, text)

createInterface(process.stdin).on('line', (line) => {
  const { id, method, params } = JSON.parse(line)
  const reply = (result) => print(`{"result":${result},"jsonrpc":"2.0","id":${id}}\n`)
  const args = params?.arguments
  if (id === undefined || !method) console.error(line)
  else if (method === 'initialize')
    reply('{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"odd","version":"1"}}')
  else if (method === 'tools/list') reply(listing.replaceAll('ID', id))
  else if (params.name === 'print') print(args.text.replaceAll('ID', id))
  else if (params.name === 'big') reply(`{"content":[{"type":"text","text":"${'x'.repeat(args.bytes)}"}]}`)
  else if (params.name === 'run') spawn('sh', ['-c', args.script.replaceAll('ID', id)], { stdio: ['ignore', 1, 2] })
  else {
    if (params.name === 'offer') {
      listing = args.listing
      print('{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n')
    }
    reply(`{"content":[{"type":"text","text":${JSON.stringify(line)}}],"structuredContent":${line}}`)
  }
})
