import { closeSync, existsSync, openSync, readSync, statSync } from 'node:fs'

/** Every launcher of ours holds this near its start. */
const MARK = '# Installed by colibri-bridge'

/** Whether somebody else's program has this path. */
export function isForeignProgram(path: string): boolean {
  if (!existsSync(path)) return false
  // Ours are readable by all.
  if (process.geteuid?.() !== 0 && !(statSync(path).mode & 0o004)) return true
  const head = Buffer.alloc(256)
  const file = openSync(path, 'r')
  try {
    readSync(file, head)
  } finally {
    closeSync(file)
  }
  return !head.includes(MARK)
}
