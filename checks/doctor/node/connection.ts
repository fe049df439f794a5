// How far a node's login gets: the network, mother's sshd, its host key, and the node's own key.

import { isIP } from 'node:net'
import { removalChanges } from '../../../provision/engine/file-changes.ts'
import { readIfThere } from '../../../provision/engine/files.ts'
import { motherKeysIn } from '../../../provision/formats/known-hosts.ts'
import { fingerprintOf } from '../../../provision/formats/public-key.ts'
import { matchesAddress } from '../../../provision/formats/ssh-patterns.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { addressesOf } from '../../../provision/host/resolver.ts'
import { TAILNET, type TailscaleNode, tailscaleStatus } from '../../../provision/host/tailscale.ts'
import { attachedSeed, installedKey } from '../../../provision/seed/attached.ts'
import { seedSteps } from '../../../provision/steps/node/seed.ts'
import { BACK_OFF_FILE, readBackOff, secondsLeft } from '../../../runtime/node/back-off.ts'
import { replyIn } from '../../../runtime/node/ssh.ts'
import { RPC } from '../../../runtime/shared/errors.ts'
import { KNOWN_HOSTS, SSH_CONFIG } from '../../../runtime/shared/names.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { type Check, type Finding, fixedBy, inspect, PASS, stepOf } from '../check.ts'
import { TAILSCALE_SSH_OFF, tailscaleFault } from '../shared.ts'
import { askMother, importNewSeed, type NodeHost } from './context.ts'

export const tailscale: Check<NodeHost> = {
  id: 'tailscale',
  group: 'The way to mother',
  title: "Tailscale is up, and knows mother's address",
  needs: ['node-key', 'ssh-config'],
  async run(host) {
    const fault = await tailscaleFault()
    const status = fault ? undefined : await tailscaleStatus()
    if (!fault && !status) return { status: 'pass', summary: 'this host has no Tailscale' }
    const address = (await host.sshSetting('hostname')) ?? ''
    const peers = Object.values(status?.Peer ?? {}).flatMap((peer) => peer ?? [])
    const peer = peers.find((each) => namesOf(each).includes(address))
    const resolved = peer ? undefined : (await addressesOf(address))?.[0]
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
    if (namesake && !(await host.login()).log.includes('is known and matches'))
      return wrongAddress(`${address} is ${addressed.HostName}, which does not answer as mother`, address, namesake)
    if (addressed.Online !== false || (await host.login()).server) return PASS
    return {
      status: 'fail',
      summary: 'mother is offline in the tailnet',
      evidence: [`Tailscale lists ${addressed.HostName} (${address}) as offline`],
      advice: 'See that it is running, and run there:',
      command: 'tailscale up',
    }
  },
}

function namesOf({ DNSName = '', TailscaleIPs }: TailscaleNode): string[] {
  const name = DNSName.toLowerCase()
  return [name.replace(/\.$/, ''), name, name.split('.')[0] ?? '', ...(TailscaleIPs ?? [])].filter(Boolean)
}

function wrongAddress(evidence: string, address: string, namesake?: TailscaleNode): Finding {
  const finding = { status: 'fail' as const, summary: "the configured address is not mother's", evidence: [evidence] }
  const better = namesake?.TailscaleIPs?.find(isIP)
  if (!better || !/^[\w.:-]+$/.test(address))
    return { ...finding, ...importNewSeed(), advice: `An ACL may hide it. If it has moved: ${importNewSeed().advice}` }
  return {
    ...finding,
    advice: `The machine named mother has ${better}. Write the seed anew with that --address. Until the next boot, this will do:`,
    command: `sed -E -i.bak 's/^([[:space:]]*[Hh]ost[Nn]ame[[:space:]=]+)${address}$/\\1${better}/' ${SSH_CONFIG}`,
  }
}

export const reachable: Check<NodeHost> = {
  id: 'reachable',
  group: 'The way to mother',
  title: "packets reach mother's SSH port",
  needs: ['tailscale'],
  async run(host) {
    const { server, log, complaints: evidence } = await host.login()
    if (server || /Connection (established|refused)/.test(log)) return { status: 'pass' }
    if (/Could not resolve hostname/.test(log)) {
      return {
        status: 'fail',
        summary: `mother's name ${await host.sshSetting('hostname')} does not resolve`,
        evidence,
        advice:
          "Fix this host's DNS, or install Tailscale for a name of the tailnet. A wrong name needs a new seed, written with --address. This shows when it resolves:",
        command: commandLine('getent', 'hosts', (await host.sshSetting('hostname')) ?? ''),
      }
    }
    return {
      status: 'fail',
      summary: `nothing comes back from ${await host.motherEndpoint()}`,
      evidence,
      advice: `Mother or the network is down, or a firewall or a Tailscale ACL drops the port. Allow TCP port ${await host.sshSetting('port')} from this host to mother, then look again:`,
    }
  },
}

const DROPPED = /Not allowed at this time|Exceeded MaxStartups|Connection (closed|reset) by/
const STALLED = /timed out|not responding|got no answer/

export const sshd: Check<NodeHost> = {
  id: 'sshd',
  group: 'The way to mother',
  title: "mother's sshd answers",
  needs: ['reachable'],
  async run(host) {
    const { isLoggedIn, server, log, complaints: evidence } = await host.login()
    const failure = (summary: string, advice: string): Finding => {
      return { status: 'fail', summary, evidence, ...askMother(), advice: `${advice} The doctor on mother tells more:` }
    }
    if (server && /tailscale/i.test(server)) return PASS
    if (log.includes('Server host key:')) {
      if (isLoggedIn || !STALLED.test(evidence.join('\n'))) return PASS
      return failure(
        "mother's sshd answers, and then stalls before the login",
        'Under UseDNS yes it waits for a resolver that hangs. The fix is UseDNS no, on mother.',
      )
    }
    if (log.includes('Connection refused')) {
      return failure(
        `nothing listens at ${await host.motherEndpoint()}: sshd is not running, or a firewall rejects the call`,
        'fail2ban rejects an address after refused logins, for every node behind it. The fix is its ignoreip, on mother.',
      )
    }
    if (log.includes('Unable to negotiate'))
      return failure('ssh and mother share no algorithm', 'Update the older one.')
    if (!server && DROPPED.test(log)) {
      return failure(
        "mother's sshd drops the connection: it has put a penalty on this address (PerSourcePenalties), or is over MaxStartups",
        'Refused logins from any node behind this address earn that penalty, which ends within 10 minutes. Unplug or seed again the stick whose key is refused. To prevent it, add the address to PerSourcePenaltyExemptList on mother.',
      )
    }
    return failure("mother's sshd takes the connection, and does not answer", 'It hangs, or is overloaded.')
  },
}

export const tailscaleSsh: Check<NodeHost> = {
  id: 'tailscale-ssh',
  group: 'The way to mother',
  title: 'what answers is not Tailscale SSH',
  needs: ['sshd'],
  async run(host) {
    const { server = '' } = await host.login()
    if (!/tailscale/i.test(server)) return PASS
    return {
      status: 'fail',
      summary: "Tailscale SSH answers on mother's port, and ignores keys and forced commands",
      evidence: [`its version string is ${server}`],
      advice: 'Make sure that you can log in to mother through sshd. Then run there:',
      command: TAILSCALE_SSH_OFF,
    }
  },
}

export const hostKey: Check<NodeHost> = {
  id: 'host-key',
  group: 'The way to mother',
  title: "mother's host key is the pinned one",
  needs: ['tailscale-ssh'],
  steps: (host) => [host.seedSteps().knownHosts],
  async run(host, steps) {
    const { log } = await host.login()
    const hasChanged = log.includes('IDENTIFICATION HAS CHANGED')
    const isRefused = hasChanged || log.includes('Host key verification failed')
    const shown = /Server host key: \S+ (\S+)/.exec(log)?.[1]
    // Mother may have gone back to a key that the seed pins, as after a restore.
    const isSeeded =
      isRefused && motherKeysIn((await attachedSeed())?.knownHosts ?? '').some((key) => fingerprintOf(key) === shown)
    const due = isSeeded ? [seedSteps({ resetPins: true }).knownHosts] : steps
    const finding = await inspect(due, `${KNOWN_HOSTS} is not as the seed has it`)
    if (!isRefused && log.includes('is known and matches'))
      return finding.steps ? { ...finding, status: 'warn' } : finding
    const evidence = [`${await host.motherEndpoint()} shows ${/Server host key: (.*)/.exec(log)?.[1]?.trim()}`]
    // Never the key that was just shown: whoever answers could be anybody.
    const advice = `Compare that with ssh-keygen -l on mother's own key. If they differ, another machine answers. If they match, the pins are out of date. ${importNewSeed().advice}`
    return {
      ...(finding.steps ? finding : { ...importNewSeed(), advice }),
      status: isRefused ? 'fail' : 'warn',
      summary: hasChanged ? "mother's host key has changed" : `${KNOWN_HOSTS} pins no such key for mother`,
      evidence,
    }
  },
}

export const authorizedKey: Check<NodeHost> = {
  id: 'authorized-key',
  group: 'The way to mother',
  title: "mother takes this node's key",
  needs: ['host-key'],
  async run(host) {
    const { isLoggedIn, complaints } = await host.login()
    const refusal = isLoggedIn ? replyIn((await host.call('tools')).stderr)?.error : undefined
    if (isLoggedIn && refusal?.code !== RPC.keyRefused) return remainingPause() ?? PASS
    const key = installedKey()?.publicKey
    return {
      status: 'fail',
      summary: "mother does not let this node's key in",
      evidence: [...(refusal ? [refusal.message] : complaints), ...(key ? [`the key is ${fingerprintOf(key)}`] : [])],
      advice:
        "A key that is revoked, expired or unknown needs a new seed. Each refused login counts towards a penalty on this address (sshd's PerSourcePenalties, fail2ban), so do not try again from here. Run on mother:",
      command: `${kitCommand('keys', 'list')} && ${kitCommand('doctor')}`,
    }
  },
}

function remainingPause(): Finding | undefined {
  const seconds = secondsLeft(readBackOff(readIfThere))
  if (seconds === 0) return undefined
  return {
    status: 'warn',
    summary: `mother takes the key again, but after a refusal this node makes no call for another ${seconds} s`,
    ...fixedBy([stepOf('back-off', async () => removalChanges(BACK_OFF_FILE))]),
  }
}
