import { isIP } from 'node:net'
import { matchesAddress } from '../../../provision/formats/ssh-patterns.ts'
import { look } from '../../../provision/host/shell.ts'
import { TAILNET, type TailscaleNode, tailscaleStatus } from '../../../provision/host/tailscale.ts'
import { SSH_CONFIG } from '../../../runtime/shared/names.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import { tailscaleFault } from '../tailscale.ts'
import { FROM_SEED, sshSetting } from './host.ts'
import { link } from './link.ts'

export const tailscale: Check = {
  id: 'tailscale',
  group: 'The way to mother',
  title: "Tailscale is up, and knows mother's address",
  needs: ['node-key', 'ssh-config'],
  async run() {
    const fault = await tailscaleFault()
    const status = fault ? undefined : await tailscaleStatus()
    if (!fault && !status) return { status: 'pass', summary: 'this host has no Tailscale' }
    const address = (await sshSetting('hostname')) ?? ''
    const peers = Object.values(status?.Peer ?? {}).flatMap((peer) => peer ?? [])
    const peer = peers.find((each) => namesOf(each).includes(address))
    const resolved = peer ? undefined : await resolve(address)
    // MagicDNS alone knows short names and those under ts.net.
    const isInTailnet = resolved
      ? matchesAddress(resolved, TAILNET)
      : peer !== undefined || /^[^.]+$|\.ts\.net\.?$/.test(address)
    if (!isInTailnet) {
      if (fault)
        return {
          ...fault,
          status: 'warn',
          summary: `${fault.summary}, but the way to ${address} does not lead through it`,
        }
      return { status: 'pass', summary: `Tailscale is up, and the way to ${address} does not lead through it` }
    }
    if (fault) return fault

    const addressed = peer ?? peers.find((each) => namesOf(each).includes(resolved ?? ''))
    const namesake = peers.find(
      (each) => each !== addressed && each.Online && each.HostName?.toLowerCase() === 'mother',
    )
    if (!addressed)
      return wrongAddress(
        `no machine that this one can see in the tailnet has the address ${address}`,
        address,
        namesake,
      )
    // Mother need not be called mother, so only a failed login makes the other one the better guess.
    if (namesake && !(await link()).log.includes('is known and matches'))
      return wrongAddress(`${address} is ${addressed.HostName}, which does not answer as mother`, address, namesake)
    if (addressed.Online !== false || (await link()).server) return PASS
    return {
      status: 'fail',
      summary: 'mother is offline in the tailnet',
      evidence: [`Tailscale lists ${addressed.HostName} (${address}) as offline`],
      advice: 'See that she is running, and run there:',
      command: 'tailscale up',
    }
  },
}

function namesOf({ DNSName = '', TailscaleIPs }: TailscaleNode): string[] {
  const name = DNSName.toLowerCase()
  return [name.replace(/\.$/, ''), name, name.split('.')[0] ?? '', ...(TailscaleIPs ?? [])].filter(Boolean)
}

/** By another program, because a look-up that hangs in this process would keep it from ending. */
async function resolve(address: string): Promise<string | undefined> {
  if (isIP(address)) return address
  return look`getent hosts ${address}`.then(
    ({ stdout }) => stdout.split(/\s/)[0] || undefined,
    () => undefined,
  )
}

function wrongAddress(evidence: string, address: string, namesake?: TailscaleNode): Finding {
  const finding = { status: 'fail' as const, summary: "the configured address is not mother's", evidence: [evidence] }
  const better = namesake?.TailscaleIPs?.find(isIP)
  if (!better || !/^[\w.:-]+$/.test(address))
    return { ...finding, ...FROM_SEED, advice: `An ACL may hide her. If she has moved: ${FROM_SEED.advice}` }
  return {
    ...finding,
    advice: `The machine named mother has ${better}. Write the seed anew with that --address. Until the next boot, this will do:`,
    command: `sed -E -i.bak 's/^([[:space:]]*[Hh]ost[Nn]ame[[:space:]=]+)${address}$/\\1${better}/' ${SSH_CONFIG}`,
  }
}
