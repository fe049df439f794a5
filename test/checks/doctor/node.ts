import { registration } from '../../support/calls.ts'
import { SSH_DIR, startHive } from '../../support/hive.ts'

const AS_COLIBRI = 'cd / && runuser -u colibri --'
/** The registry's command, as upstream's agents run it. */
export const ssh = (options = '') =>
  `${AS_COLIBRI} ssh ${options} $(jq -r '.servers.mother.args[]' /usr/local/etc/colibri/external-mcp.json)`

/** A node, with its mother across a network. Its own files are kept in /root/ssh. */
export async function startNode() {
  const hive = await startHive()
  const host = await hive.node()
  await host.sh(`${ssh('-O exit')} || :; cp -a ${SSH_DIR} /root/ssh`)
  return {
    ...hive,
    host,
    async register(options = '-o ControlMaster=no') {
      const { stdout } = await host.run(ssh(options), registration({ hostname: 'stick' }))
      return stdout.includes('inference_tier')
    },
  }
}
