// What the kit keeps on a host for root alone: keys, backups, and what `--uninstall` must undo.

import { readdirSync } from 'node:fs'
import { ROOT } from '../engine/file-changes.ts'
import { makeFolder, readIfThere, remove, writeWhole } from '../engine/files.ts'

export const STATE_DIR = '/var/db/colibri-bridge'
export const BACKUP_DIR = `${STATE_DIR}/backups`
const UNDO_NOTES = `${STATE_DIR}/installed.json`
const BACKUPS_KEPT = 10

export const PRIVATE_FILE = { ...ROOT, mode: 0o600 }
export const PRIVATE_FOLDER = { ...ROOT, mode: 0o700 }

/** Writes a file of the state folder, or of a folder directly in it. */
export function writePrivate(path: string, content: Parameters<typeof writeWhole>[1]): void {
  makeFolder(STATE_DIR, PRIVATE_FOLDER)
  makeFolder(path.slice(0, path.lastIndexOf('/')), PRIVATE_FOLDER)
  writeWhole(path, content, PRIVATE_FILE)
}

export function backupPath(name: string): string {
  return `${BACKUP_DIR}/${name}.${new Date().toISOString().replace(/[-:]/g, '')}`
}

/** Keeps a file's content before it changes: its first version for good, and its latest ones. */
export function backUp(path: string, content: Buffer): void {
  const name = path.slice(1).replaceAll('/', '_')
  writePrivate(backupPath(name), content)
  const versions = readdirSync(BACKUP_DIR).filter((entry) => entry.replace(/\.\d{8}T[\d.]+Z$/, '') === name)
  for (const old of versions.sort().slice(1, -BACKUPS_KEPT)) remove(`${BACKUP_DIR}/${old}`)
}

function readNotes(): Record<string, string> {
  const text = readIfThere(UNDO_NOTES)?.toString()
  try {
    return text ? JSON.parse(text) : {}
  } catch {
    throw new Error(
      `${UNDO_NOTES} is damaged. It holds no key, only notes for --uninstall, restore and the doctor: fix it or remove it.`,
    )
  }
}

export function recall(subject: string): string | undefined {
  return readNotes()[subject]
}

/** Notes how things were, before changing them. Undefined drops the note. */
export function remember(subject: string, before: string | undefined): void {
  writePrivate(UNDO_NOTES, `${JSON.stringify({ ...readNotes(), [subject]: before }, null, 2)}\n`)
}
