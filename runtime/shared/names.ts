// The names and paths that nodes in the field, and operators' habits, rely on.

export const ACCOUNT = 'colibri'
export const DATABASE = 'mother_hive'

export const HOME = '/var/db/colibri'
export const SSH_DIR = `${HOME}/.ssh`
export const AUTHORIZED_KEYS = `${SSH_DIR}/authorized_keys`
export const NODE_KEY = `${SSH_DIR}/mother-mcp`

export const BIN_DIR = '/usr/local/bin'
export const FORCED_COMMAND = `${BIN_DIR}/colibri-mcp-ssh`
export const MCP_HOST = `${BIN_DIR}/colibri-mcp`
export const REGISTER_TOOL = `${BIN_DIR}/node-register-mcp`
export const RUNTIME_DIR = '/usr/local/lib/colibri'
export const LOGIN_SHELL = `${RUNTIME_DIR}/login-shell`

export const CONFIG_DIR = '/usr/local/etc/colibri'
export const REGISTRY = `${CONFIG_DIR}/external-mcp.json`
/** Says where PostgreSQL listens. Only a mother has it. */
export const BRIDGE_CONFIG = `${CONFIG_DIR}/bridge.json`

export const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'

export const SSH_CONFIG = `${SSH_DIR}/config`
export const KNOWN_HOSTS = `${SSH_DIR}/known_hosts`

/** What the node's runtime writes: the spool, and the machine id. */
export const NODE_STATE = `${HOME}/node`

/** Where that is in memory, a folder of the seed partition is mounted here, and holds the spool. */
export const STICK_STATE = '/var/run/colibri-stick'

/** The doctor sends it to see that the bridge refuses other commands. It is harmless where that fails. */
export const REFUSED_COMMAND = 'echo colibri-doctor'

export const HEARTBEAT_SECONDS = 300

export const MOTHER_DESTINATION = `${ACCOUNT}@mother`
/** A node's registry lists this as `mother`. */
export const MOTHER_ENTRY = {
  command: 'ssh',
  args: ['-i', NODE_KEY, '-o', 'StrictHostKeyChecking=accept-new', MOTHER_DESTINATION],
}

export const VERSION = '0.1.0'
