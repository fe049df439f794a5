import { existsSync, readdirSync } from 'node:fs'
import { dirname } from 'node:path'
import { commandLine } from '../../../runtime/shared/text.ts'
import { folderChanges, removalChanges } from '../../engine/file-changes.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { accountNamed, barrierTo, EXECUTE, findAccount } from '../../host/accounts.ts'
import { recall, remember } from '../../host/state.ts'
import { requireAccountTool, system } from '../../host/system.ts'
import { passesStrictModes } from '../../sshd/strict-modes.ts'

/** An account with a home. A new one has no password and no shell. */
export function accountStep(name: string, home: string): Step {
  const created = `created account ${name}`
  return {
    id: 'account',
    title: `the account ${name} exists, with its home in ${home}`,
    async inspect() {
      const account = await findAccount(name)
      const barrier = existsSync(dirname(home)) && barrierTo(dirname(home), EXECUTE, account)
      if (barrier)
        throw new Obstacle(`${name} cannot pass through ${barrier} to its home`, {
          command: commandLine('chmod', 'o+x', barrier),
        })
      const changes: Change[] = []
      if (!account) {
        requireAccountTool('create')
        changes.push({
          summary: `create the account ${name}`,
          apply() {
            remember(created, 'yes')
            return system.createAccount(name, home)
          },
        })
      } else if (account.home !== home) {
        requireAccountTool('change')
        changes.push({
          summary: `change the home of ${name} from ${account.home} to ${home}`,
          question: `The account ${name} has its home in ${account.home}. Point it to ${home}? No file is moved, so keys authorized there stop working.`,
          apply: () => system.changeAccount(name, 'home', home),
        })
      }
      changes.push(
        ...(await folderChanges({
          path: home,
          owner: accountNamed(name),
          mode: 0o750,
          accepts: passesStrictModes(account, EXECUTE),
        })),
      )
      return { changes }
    },
    async inspectRemoval() {
      if (!recall(created)) return { changes: [] }
      if (existsSync(home) && readdirSync(home).length > 0) {
        return { changes: [], notes: [`the account ${name} stays, because ${home} holds files`] }
      }
      requireAccountTool('remove')
      const removal: Change = {
        summary: `remove the account ${name}`,
        async apply() {
          if (await findAccount(name)) await system.removeAccount(name)
          remember(created, undefined)
        },
      }
      return { changes: [...removalChanges(home), removal] }
    },
  }
}
