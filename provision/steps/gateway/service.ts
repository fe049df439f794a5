// The gateway as a service of systemd or rc.d, and the test that it answers.

import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { urlHost } from '../../../runtime/gateway/http/guard.ts'
import { isForeignProgram, isFreeBsd } from '../../../runtime/shared/system.ts'
import { waitUntil } from '../../../runtime/shared/timeout.ts'
import { runtimeFile } from '../../build/bundles.ts'
import { fileChanges, removalChanges } from '../../engine/file-changes.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { runtimeNode } from '../../host/node-binary.ts'
import { RC_DIR, rcService, type Service, systemdUnit, UNIT_DIR } from '../../host/services.ts'
import { backUp, recall, remember } from '../../host/state.ts'
import { localAddressOf } from '../../sshd/settings.ts'
import { GATEWAY_ACCOUNT, GATEWAY_SETTINGS, serviceSettings, settingsText, templateValues } from './settings.ts'

/** What keeps the gateway running. */
interface ServiceManager extends Service {
  file: { path: string; template: string; mode: number }
  logs: string
}

const systemd: ServiceManager = {
  ...systemdUnit('ssh-mcp'),
  file: { path: `${UNIT_DIR}/ssh-mcp.service`, template: 'gateway/ssh-mcp.service', mode: 0o644 },
  logs: 'journalctl -u ssh-mcp',
}

const rcD: ServiceManager = {
  ...rcService('ssh_mcp'),
  file: { path: `${RC_DIR}/ssh_mcp`, template: 'gateway/ssh_mcp.rc', mode: 0o755 },
  logs: 'grep ssh-mcp /var/log/messages',
}

const manager = isFreeBsd() ? rcD : systemd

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
    const changes = await fileChanges({
      path,
      mode,
      content: await serviceFile(),
      backUp: foreign ? backUp : undefined,
      noDiff: foreign,
    })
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

const START_WAIT_MS = 15_000
const ANSWER_WAIT_MS = 2000

function endpoint(): { host: string; port: number } {
  const { host, port } = serviceSettings()
  return { host: localAddressOf(host), port }
}

/** Another program on the port would answer in the gateway's place, and get the users' keys. */
async function requireFreePort(): Promise<void> {
  const { host, port } = endpoint()
  const socket = connect({ host, port, signal: AbortSignal.timeout(ANSWER_WAIT_MS) })
  const taken = await once(socket, 'connect').catch(() => false)
  socket.destroy()
  if (!taken) return
  throw new Obstacle(`another program listens on port ${port} of ${host}`, {
    advice: `Stop it, or put another PORT=… in ${GATEWAY_SETTINGS}.`,
  })
}

export async function proveReady(): Promise<string> {
  const { host, port } = endpoint()
  const origin = `http://${urlHost(host)}:${port}`
  const remedy = { advice: 'See why with:', command: manager.logs }
  let said: string | undefined
  const answers = async (): Promise<boolean> => {
    const answer = await fetch(`${origin}/readyz`, { signal: AbortSignal.timeout(START_WAIT_MS) }).catch(() => {})
    said = await answer?.text()
    return said !== undefined
  }
  if (!(await waitUntil(START_WAIT_MS, answers))) throw new Obstacle(`the gateway does not answer at ${origin}`, remedy)
  if (said !== 'ok') throw new Obstacle(`the gateway is not ready: ${said?.slice(0, 200)}`, remedy)
  return `the gateway serves ${origin}/mcp`
}

/** It is not, in a container or in an image that is being built. */
export const canStartService = (): boolean => manager.isUp()
