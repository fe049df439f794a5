import { KNOWN_HOSTS } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { FROM_SEED, motherEndpoint, steps } from './host.ts'
import { link } from './link.ts'

export const hostKey: Check = {
  id: 'host-key',
  group: 'The way to mother',
  title: "mother's host key is the pinned one",
  needs: ['tailscale-ssh'],
  covers: ['known-hosts'],
  async run() {
    const finding = await inspect(steps('known-hosts'), `${KNOWN_HOSTS} is not as the seed has it`)
    const { log } = await link()
    const hasChanged = log.includes('IDENTIFICATION HAS CHANGED')
    const isRefused = hasChanged || log.includes('Host key verification failed')
    if (!isRefused && log.includes('is known and matches'))
      return finding.steps ? { ...finding, status: 'warn' } : finding
    const evidence = [`${await motherEndpoint()} shows ${/Server host key: (.*)/.exec(log)?.[1]?.trim()}`]
    // Never the key that was just shown: whoever answers could be anybody.
    const advice = `Compare that with ssh-keygen -l on mother's own key. If they differ, another machine answers. If they match, the pins are out of date. ${FROM_SEED.advice}`
    return {
      ...(finding.steps ? finding : { ...FROM_SEED, advice }),
      status: isRefused ? 'fail' : 'warn',
      summary: hasChanged ? "mother's host key has changed" : `${KNOWN_HOSTS} pins no such key for mother`,
      evidence,
    }
  },
}
