// Calling a mother as a node does: with the stock ssh client, and a seed.
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { QUICK_EXCHANGE } from './host.ts'

export const toolCall = (name, args, id = 1) =>
  `${JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params: { name, arguments: args } })}\n`

export const registration = (args, id = 1) => toolCall('node_register', args, id)

export const costReport = (fields = {}) => ({
  node_hostname: 'stick',
  task_id: 'task',
  provider: 'local',
  model: 'small',
  input_tokens: 10,
  output_tokens: 5,
  cost_usd: 0.25,
  success: true,
  ...fields,
})

export const jsonLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line))

/** Calls from the host itself. The seed's files are copied, and its paths changed, to keep out of mother's own .ssh. */
export async function callerWith(host, seed = '/root/seed') {
  const folder = await host.sh(`
    folder=$(mktemp -d /root/XXXX) && cp ${seed}/colibri/ssh/* $folder && chmod 600 $folder/*
    sed -i "s#/var/db/colibri/.ssh#$folder#" $folder/config && echo $folder`)
  const ssh = `ssh -F ${folder}/config ${QUICK_EXCHANGE && `-o ${QUICK_EXCHANGE}`}`
  const caller = {
    folder,
    /** The start of a command line; `mother` and the command follow. */
    ssh,
    call: (command, input = '') => host.run(`${ssh} mother ${command && `'${command}'`}`, input),
    /** Gives `{ hostname, capabilities }`, and throws unless the registration succeeded. */
    async register(args) {
      const reply = JSON.parse(await host.sh(`${ssh} mother node_register`, registration(args)))
      return JSON.parse(reply.result.content[0].text)
    },
    report: (...reports) =>
      caller.call('report-task-cost', reports.map((fields) => JSON.stringify(costReport(fields))).join('\n')),
    session: () => mcpSession(host, `exec ${ssh} mother`),
  }
  return caller
}

/** The SDK's client, connected to a command on the host. */
export async function mcpSession(host, script) {
  const client = new Client({ name: 'test', version: '1' })
  await client.connect(new StdioClientTransport({ ...host.command(script), stderr: 'ignore' }))
  return client
}
