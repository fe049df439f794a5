/** Who is calling. With neither field, it is somebody on mother, who may do what a shared key may. */
export interface Caller {
  /** The fingerprint of the key that sshd accepted. */
  key?: string
  /** The probe key, whose calls are rolled back. */
  probe?: boolean
}

/** Hosted servers get this, so that one which starts the registration tool registers as the node that called it. */
export const CALLER_VARIABLE = 'COLIBRI_BRIDGE_CALLER'

/** Reads the forced command's arguments, as a line of authorized_keys gives them. */
export function parseCaller(args: string): Caller | undefined {
  if (args === '') return {}
  if (args === '--probe') return { probe: true }
  const key = /^--key (SHA256:[A-Za-z0-9+/]{43})$/.exec(args)?.[1]
  return key ? { key } : undefined
}

export function callerArguments({ key, probe }: Caller): string {
  return probe ? '--probe' : key ? `--key ${key}` : ''
}
