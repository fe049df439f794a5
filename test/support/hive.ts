// A mother, and nodes that reach it over a network of their own.
import { mcpSession } from './calls.ts'
import { startHost } from './host.ts'
import { MOTHER_ADDRESS, startNetwork } from './network.ts'

export const SSH_DIR = '/var/db/colibri/.ssh'
export const SPOOL = '/var/db/colibri/node/spool'

/** `setUp` is a script that makes a mother, with a seed in /root/seed, of an image that is none. */
export async function startHive(image = 'mother', setUp = ':') {
  const mother = await startHost(image)
  const network = await startNetwork(mother)
  await mother.sh(setUp)
  await mother.sh(`sed -i 's/HostName .*/HostName ${MOTHER_ADDRESS}/' /root/seed/colibri/ssh/config`)
  const hosts = [mother]
  const hive = {
    mother,
    network,
    /** Copies a file or a folder of mother's to the same path on another host. */
    carry: async (path, host) =>
      host.sh('base64 -d | tar -xzS -C /', await mother.sh(`tar -czS -C / ${path.slice(1)} | base64`)),
    /** A host on the network with the shared seed in /root/seed, and nothing installed. */
    async blankNode(name = 'clawdie-live', image = 'bare') {
      const host = await startHost(image, { name })
      hosts.push(host)
      const address = await network.join(host)
      await hive.carry('/root/seed', host)
      return { ...host, address }
    },
    async node(name = 'clawdie-live') {
      const node = await hive.blankNode(name)
      await node.sh('colibri-bridge node --seed /root/seed')
      return node
    },
    stop: () => Promise.all(hosts.map((host) => host.stop())),
  }
  return hive
}

/** Gives the JSON document, with `code`, `stderr` and `step(id)` added. */
export async function joinHive(host, flags = '') {
  const { code, stdout, stderr } = await host.run(`colibri-bridge node --json ${flags}`)
  const report = JSON.parse(stdout)
  return { ...report, code, stderr, step: (id) => report.steps.find((step) => step.id === id) }
}

/** An agent's session. `use` gives a result's JSON, or `{ error }` with the text of a failed one. */
export async function agentOn(host, command = 'colibri-mcp --external-call') {
  const client = await mcpSession(host, `exec env ${command}`)
  const use = async (tool, args = {}) => {
    const { isError, content } = await client.callTool({ name: `colibri_external_mcp_${tool}`, arguments: args })
    return isError ? { error: content[0].text } : JSON.parse(content[0].text)
  }
  return {
    client,
    use,
    register: (args) => use('call_tool', { server: 'mother', tool: 'node_register', arguments: args }),
  }
}

export const standIn = (host, name, script) => host.write(`/usr/local/bin/${name}`, `#!/bin/sh\n${script}\n`, '755')
