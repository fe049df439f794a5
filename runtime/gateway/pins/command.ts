import { spawnSync } from 'node:child_process'
import { readFileSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { printable } from '../../shared/text.ts'
import { editPinFile, pinNameOf, readPinFile } from './file.ts'

export function listPins(path: string, json: boolean): void {
  const pins = readPinFile(path)
  if (json) console.log(JSON.stringify(pins, null, 2))
  else if (Object.keys(pins).length === 0) console.error(`No host is pinned in ${path}.`)
  else for (const name of Object.keys(pins).sort()) console.log(`${printable(name)}  ${pins[name]}`)
}

export async function forgetPin(path: string, target: string): Promise<void> {
  const name = pinNameOf(target)
  const forgotten = await editPinFile(path, (pins) => {
    const spellings = Object.keys(pins).filter((entry) => pinNameOf(entry) === name)
    for (const entry of spellings) delete pins[entry]
    return spellings.length > 0
  })
  if (!forgotten) throw new Error(`${name} is not pinned in ${path}`)
  console.log(`Forgot ${printable(name)}. The next connection pins the key that it shows.`)
}

/** The service can plant links in its own folder, so root lets a child with the service's rights work there. */
export function runAsOwner(path: string, program: string, args: string[]): number | undefined {
  const folder = statSync(dirname(path), { throwIfNoEntry: false })
  if (process.getuid?.() !== 0 || !folder || folder.uid === 0) return undefined
  // That account may be unable to reach this program, or Node, by their paths.
  const node = process.platform === 'linux' ? '/proc/self/exe' : process.execPath
  const { uid, gid } = folder
  const { status, error } = spawnSync(node, ['-', ...args, '--store', path], {
    uid,
    gid,
    cwd: '/',
    env: {},
    input: readFileSync(program),
    stdio: ['pipe', 'inherit', 'inherit'],
  })
  if (error) throw error
  return status ?? 1
}
