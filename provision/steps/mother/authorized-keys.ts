import { ACCOUNT, AUTHORIZED_KEYS } from '../../../runtime/shared/names.ts'
import { listed, printable } from '../../../runtime/shared/text.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { bridgeArguments, confined, type KeyLine } from '../../formats/authorized-keys.ts'
import { endingOf } from '../../formats/lines.ts'
import { fingerprintOf } from '../../formats/public-key.ts'
import { kitCommand } from '../../host/kit.ts'
import { recall, remember } from '../../host/state.ts'
import { ownLineTest } from '../../keys/state.ts'
import { type KeyStore, keyFileChanges, linesIn } from '../../keys/store.ts'
import { accountSettingsCommand } from '../../sshd/advice.ts'
import { keySources } from '../../sshd/key-sources.ts'

export function authorizedKeysStep(store: KeyStore): Step {
  return {
    id: 'authorized-keys',
    title: 'each live key is authorized once, and confined to the bridge',
    async inspect() {
      const { changes, state } = await store.changes()
      const notes = state.keys
        .filter(({ status }) => status === 'disabled')
        .map(
          ({ name }) =>
            `${name} is commented out, and stays so. To shut it out for good: ${kitCommand('keys', 'revoke', name)}`,
        )
      return { changes, notes }
    },
    inspectRemoval: async () => ({ changes: await store.removalChanges() }),
  }
}

/** By file, each line as we left it and as it was, in JSON. */
const CONFINED_LINES = 'confined key lines'
const recallConfined = (): Record<string, Record<string, string>> => JSON.parse(recall(CONFINED_LINES) ?? '{}')

const isLoose = (line: KeyLine): boolean => confined(line) !== line.source

/** Without `restrict` a key can forward to PostgreSQL's socket, and without `command=` it can pass for another key. */
export function otherKeysStep(store: KeyStore): Step {
  return {
    id: 'other-keys',
    title: `every other key that sshd accepts for ${ACCOUNT} is confined`,
    async inspect() {
      const { otherFiles, sharedFiles, unlisted } = await keySources()
      const shared = sharedFiles.find((path) => linesIn(path).some(isLoose))
      if (shared) {
        throw new Obstacle(`the keys in ${shared} can log in as ${ACCOUNT} too, and reach the hive's database`, {
          advice: `Other accounts use that file, so it is not edited. Let sshd leave it out for ${ACCOUNT}:`,
          command: accountSettingsCommand(['AuthorizedKeysFile .ssh/authorized_keys']),
        })
      }
      const isOwn = ownLineTest(await store.loadAll())
      const isDue = (line: KeyLine): boolean => !isOwn(line) && bridgeArguments(line) === undefined && isLoose(line)
      const changes = await Promise.all([AUTHORIZED_KEYS, ...otherFiles].map((path) => confiningChanges(path, isDue)))
      const notes = unlisted.map(
        (keyword) =>
          `keys that sshd's ${keyword} lets in as ${ACCOUNT} cannot be confined. To shut them out: ${accountSettingsCommand([`${keyword} none`])}`,
      )
      return { changes: changes.flat(), notes }
    },
    async inspectRemoval() {
      const undoing = Object.entries(recallConfined()).map(([path, originals]) => {
        const lines = linesIn(path)
        const text = lines.map(({ source }) => originals[source.trimEnd()]?.concat(endingOf(source)) ?? source)
        return lines.length > 0 ? keyFileChanges(path, text.join('')) : []
      })
      return { changes: (await Promise.all(undoing)).flat() }
    },
  }
}

async function confiningChanges(path: string, isDue: (line: KeyLine) => boolean): Promise<Change[]> {
  const lines = linesIn(path)
  const due = lines.filter(isDue)
  if (due.length === 0) return []
  const which = listed(
    due.map(({ number, key }) => `line ${number} (${key && printable(`${fingerprintOf(key)} ${key.comment}`.trim())})`),
  )
  const originals = Object.fromEntries(due.map((line) => [confined(line).trimEnd(), line.source.trimEnd()]))
  const keep = (): void => {
    const all = recallConfined()
    remember(CONFINED_LINES, JSON.stringify({ ...all, [path]: { ...all[path], ...originals } }))
  }
  const question = `${path} has keys that are not the hive's, and that can do more than call the bridge: ${which}. Confine them?`
  return [
    { summary: `confine ${which} of ${path}`, question, apply: keep },
    ...(await keyFileChanges(path, lines.map((line) => (isDue(line) ? confined(line) : line.source)).join(''))),
  ]
}
