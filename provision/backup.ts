// Writes all that makes this mother to one file: npx zx provision/backup.ts --out /root/mother.tar

import { existsSync, lstatSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { writeBackup } from './backup/write.ts'
import { command, printJson, runCommand } from './cli/command.ts'
import { jsonOption } from './cli/options.ts'
import { UsageError } from './engine/obstacle.ts'
import { withKeyStore } from './keys/store.ts'

async function main({ out, json }: { out: string; json?: boolean }): Promise<void> {
  const path = out === '-' ? undefined : resolve(out)
  if (path) checkTarget(path)
  else if (json) throw new UsageError('--json does not go with --out -')
  else if (process.stdout.isTTY)
    throw new UsageError('--out - needs a pipe or a file, because the backup holds private keys')

  // The database, the keys and their revocations, sshd's host keys, the registry and the address. Nodes go on calling.
  const { manifest, bytes, sha256 } = await withKeyStore('A backup is made on mother.', (store) =>
    writeBackup(store, path),
  )

  if (json) printJson({ ok: true, out: path, bytes, sha256, created_at: manifest.created_at })
  else if (path)
    console.log(
      `Wrote ${path} (${bytes} bytes), and read it back. It holds mother's private keys: keep it safe, on another machine.`,
    )
}

function checkTarget(path: string): void {
  if (!existsSync(dirname(path))) throw new Error(`could not write ${path}: there is no folder ${dirname(path)}`)
  if (lstatSync(path, { throwIfNoEntry: false })?.isFile() === false)
    throw new Error(`could not write ${path}: --out must name a plain file, or be - for stdout`)
}

const program = command('backup', 'Write all that makes this mother to one file.', '--out /root/mother.tar')
  .requiredOption('--out <FILE>', 'the file to write, or - for stdout')
  .addOption(jsonOption())
  .action(main)

await runCommand(program)
