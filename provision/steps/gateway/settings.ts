import { dirname } from 'node:path'
import { readSettings, SERVICE_PINS, type Settings } from '../../../runtime/gateway/settings.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { BIN_DIR, CONFIG_DIR, RUNTIME_DIR } from '../../../runtime/shared/names.ts'
import { quote } from '../../../runtime/shared/text.ts'
import { fileChanges } from '../../engine/file-changes.ts'
import { readIfThere } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { runtimeNode } from '../../host/node-binary.ts'

/** Not the bridge's account: the gateway must not reach the hive's database or keys. */
export const GATEWAY_ACCOUNT = 'ssh-mcp'
export const GATEWAY_HOME = dirname(SERVICE_PINS)
export const GATEWAY_SETTINGS = `${CONFIG_DIR}/ssh-mcp.env`
const GATEWAY_BUNDLE = `${RUNTIME_DIR}/ssh-mcp.cjs`
export const GATEWAY_COMMAND = `${BIN_DIR}/ssh-mcp`

/** What systemd and sh read alike. systemd passes over other lines, and a lost line may be the token. */
const ASSIGNMENT = /^([A-Za-z_]\w*)=(?:([\w@%+=:,./[\]-]*)|'([^'\\]*)'|"([^"\\$`]*)")[ \t]*\r?$/
const IGNORED = /^[ \t]*(#[^\\]*)?\r?$/
const STOP_MARGIN_SECONDS = 20

export function settingsText(): string {
  return readIfThere(GATEWAY_SETTINGS)?.toString() ?? template('gateway/ssh-mcp.env')
}

/** As the service will see them. */
export function serviceSettings(): Settings {
  const env: NodeJS.ProcessEnv = { HOST_KEY_STORE_PATH: SERVICE_PINS }
  try {
    for (const [index, line] of settingsText().split('\n').entries()) {
      const [, name, ...values] = ASSIGNMENT.exec(line) ?? []
      if (name) env[name] = values.join('')
      else if (line.startsWith('\uFEFF')) throw new Error('it starts with a byte-order mark')
      else if (!IGNORED.test(line))
        throw new Error(
          `line ${index + 1} is not NAME=value or NAME='value', with no export, no spaces around = and no comment after it`,
        )
    }
    if (!/^(\/[\w.-]+){2,}$/.test(env.HOST_KEY_STORE_PATH ?? '')) {
      throw new Error('HOST_KEY_STORE_PATH must be an absolute path of letters, digits, dots and dashes')
    }
    return readSettings(env)
  } catch (error) {
    throw new Obstacle(`${GATEWAY_SETTINGS}: ${messageOf(error)}`, { advice: 'Fix the file, then run this again.' })
  }
}

/** The values for the marks of the service files and the launcher. */
export async function templateValues(): Promise<Record<string, string | number>> {
  const { storePath, shutdownSeconds } = serviceSettings()
  return {
    account: GATEWAY_ACCOUNT,
    bundle: GATEWAY_BUNDLE,
    node: quote((await runtimeNode()).path),
    settings: GATEWAY_SETTINGS,
    store: storePath,
    storeFolder: dirname(storePath),
    stopSeconds: shutdownSeconds + STOP_MARGIN_SECONDS,
  }
}

/** The file is the operator's once it exists. It may hold the token. */
export const settingsStep: Step = {
  id: 'settings',
  title: `${GATEWAY_SETTINGS} is valid, and only root can read it`,
  async inspect() {
    serviceSettings()
    const content = readIfThere(GATEWAY_SETTINGS) ?? settingsText()
    return { changes: await fileChanges({ path: GATEWAY_SETTINGS, content, mode: 0o600 }) }
  },
}
