import { globalSettingCommand } from '../../../provision/sshd/advice.ts'
import { localSshdSettings } from '../../../provision/sshd/settings.ts'
import { counted } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { postgres } from './host.ts'

export const maxStartups: Check = {
  id: 'max-startups',
  group: 'Calls',
  title: 'sshd lets the whole hive connect at once',
  needs: ['sshd', 'schema'],
  unless: ['query'],
  async run() {
    const [setting = ''] = (await localSshdSettings()).get('maxstartups') ?? []
    const [someDropped = 10, , allDropped = someDropped] = setting.split(':').map(Number)
    const [{ nodes } = { nodes: 0 }] = await postgres.transaction(async (client) => {
      // The other checks share this connection, and must not queue up behind somebody's lock.
      await client.query("SET LOCAL lock_timeout = '1s'")
      const recent =
        "SELECT count(*)::integer AS nodes FROM hive_nodes WHERE coalesce(last_seen > now() - interval '30 days', true)"
      return (await client.query<{ nodes: number }>(recent)).rows
    })
    if (nodes <= someDropped) return PASS
    const room = Math.ceil((nodes * 1.5) / 10) * 10
    return {
      status: nodes > allDropped ? 'fail' : 'warn',
      summary: `MaxStartups is too low for ${counted(nodes, 'node')} that start together`,
      evidence: [
        `MaxStartups is ${setting}: sshd drops some connections beyond ${someDropped}, and all beyond ${allDropped}`,
      ],
      advice: "sshd's config is yours, so --fix leaves it alone. To raise the limit:",
      command: globalSettingCommand('MaxStartups', `${room}:30:${Math.max(2 * room, allDropped)}`),
    }
  },
}
