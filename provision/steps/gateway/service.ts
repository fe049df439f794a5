import { createHash } from 'node:crypto'
import { isForeignProgram } from '../../../runtime/launcher.ts'
import { runtimeFile } from '../../bundle/runtime-file.ts'
import { template } from '../../host/kit.ts'
import { runtimeNode } from '../../host/node-binary.ts'
import { recall, remember } from '../../host/state.ts'
import { fileChanges, removalChanges } from '../file-changes.ts'
import type { Change, Step } from '../step.ts'
import { GATEWAY_ACCOUNT } from './layout.ts'
import { serviceManager as manager } from './managers.ts'
import { requireFreePort } from './ready.ts'
import { settingsText, templateValues } from './settings.ts'

const STARTED_WITH = 'gateway started with'
const { path, mode } = manager.file

const serviceFile = async (): Promise<string> => template(manager.file.template, await templateValues())
const isEnabled = async (): Promise<boolean> => manager.isInstalled() && manager.isEnabled()
const isRunning = async (): Promise<boolean> => manager.isUp() && manager.isRunning()

export const serviceFileStep: Step = {
  id: 'service-file',
  title: `${path} runs the gateway as ${GATEWAY_ACCOUNT}`,
  async inspect() {
    const foreign = isForeignProgram(path)
    // Somebody else's unit may hold a secret, so its lines are not shown.
    const changes = await fileChanges({ path, mode, content: await serviceFile(), backUp: foreign, noDiff: foreign })
    const question = foreign ? `${path} is not ours. Replace it, keeping a backup?` : undefined
    return { changes: changes.map((change) => ({ ...change, question })) }
  },
  inspectRemoval: async () => ({ changes: isForeignProgram(path) ? [] : removalChanges(path) }),
}

export const serviceStep: Step = {
  id: 'service',
  title: manager.isUp() ? 'the service starts at boot, and runs with these files' : 'the service is ready for systemd',
  async inspect() {
    const changes: Change[] = []
    if (manager.isInstalled() && !(await isEnabled())) {
      changes.push({ summary: 'start the gateway at boot', apply: () => manager.setEnabled(true) })
    }
    if (!manager.isUp()) {
      return { changes, notes: [`the gateway was not started, because systemd is not running here; see ${path}`] }
    }
    const running = await isRunning()
    if (!running) await requireFreePort()
    const wanted = await digestOfFiles()
    if (running && recall(STARTED_WITH) === wanted) return { changes }
    const summary = running ? 'restart the gateway, once its running calls have finished' : 'start the gateway'
    const apply = (): Promise<void> => manager.restart().then(() => remember(STARTED_WITH, wanted))
    return { changes: [...changes, { summary, apply }] }
  },
  async inspectRemoval() {
    if (isForeignProgram(path)) return { changes: [] }
    const changes: Change[] = []
    if (await isRunning()) changes.push({ summary: 'stop the gateway', apply: manager.stop })
    if (await isEnabled())
      changes.push({ summary: 'no longer start it at boot', apply: () => manager.setEnabled(false) })
    return { changes }
  },
}

/** Noted at each start, so that a run which was cut off after writing a file still leads to a restart. */
async function digestOfFiles(): Promise<string> {
  const hash = createHash('sha256').update(await runtimeFile('ssh-mcp.cjs'))
  return hash.update([await serviceFile(), settingsText(), (await runtimeNode()).version].join('\0')).digest('hex')
}
