import { dirname } from 'node:path'
import { SERVICE_PINS } from '../../../runtime/gateway/settings.ts'
import { BIN_DIR, CONFIG_DIR, RUNTIME_DIR } from '../../../runtime/names.ts'

/** Not the bridge's account: the gateway must not reach the hive's database or keys. */
export const GATEWAY_ACCOUNT = 'ssh-mcp'
export const GATEWAY_HOME = dirname(SERVICE_PINS)
export const GATEWAY_PINS = SERVICE_PINS
export const GATEWAY_SETTINGS = `${CONFIG_DIR}/ssh-mcp.env`
export const GATEWAY_BUNDLE = `${RUNTIME_DIR}/ssh-mcp.cjs`
export const GATEWAY_COMMAND = `${BIN_DIR}/ssh-mcp`
