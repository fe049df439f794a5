import { callerWith, registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { reloadSshd } from '../../support/mother.ts'

const SSHD_CONFIG = '/etc/ssh/sshd_config'

/** A mother, and a stock ssh that registers with it over a new connection, from the address `from`. */
export async function startMother() {
  const host = await startHost('mother')
  await host.sh(`cp ${SSHD_CONFIG} /root/sshd_config`)
  const mother = {
    host,
    stop: host.stop,
    caller: await callerWith(host),
    from: '127.0.0.1',
    async register() {
      const ssh = `${mother.caller.ssh} -b ${mother.from} -o ControlPath=none`
      const { stdout } = await host.run(`${ssh} mother node_register`, registration({ hostname: `n${Math.random()}` }))
      return stdout.includes('inference_tier')
    },
  }
  return mother
}

/** Global lines go to the top of sshd's config, and Match blocks to its end. */
export const configureSshd =
  (top, end = '') =>
  async ({ host }) => {
    const script = `rm -f /etc/ssh/sshd_config.d/*; { cat; cat /root/sshd_config; echo '${end}'; } >${SSHD_CONFIG}`
    await host.sh(script, top && `${top}\n`)
    await reloadSshd(host)
  }

/** sshd closes its port for a moment when it reloads. */
export const pasteAndWait = ({ host }, command) =>
  host.sh(`touch /run/sshd.pid.old; sleep 0.01
    ${command}
    until [ /run/sshd.pid -nt /run/sshd.pid.old ]; do sleep 0.02; done`)
