import { ACCOUNT, HOME, NODE_KEY, SSH_DIR } from '../names.ts'

export const SSH_CONFIG = `${SSH_DIR}/config`
export const KNOWN_HOSTS = `${SSH_DIR}/known_hosts`

/** What the node's runtime writes: the spool, and the machine id. */
export const NODE_STATE = `${HOME}/node`

export const HEARTBEAT_SECONDS = 300

export const MOTHER_DESTINATION = `${ACCOUNT}@mother`
/** A node's registry lists this as `mother`. */
export const MOTHER_ENTRY = {
  command: 'ssh',
  args: ['-i', NODE_KEY, '-o', 'StrictHostKeyChecking=accept-new', MOTHER_DESTINATION],
}
