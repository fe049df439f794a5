import fs, { mkdtempSync, openSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { findSeed } from '../../../../provision/seed/media/find.ts'
import { folderTarget } from '../../../../provision/seed/media/folder.ts'
import { seedTarget } from '../../../../provision/seed/media/store.ts'
import { sh } from './disks.ts'

const KEY = 'colibri/ssh/mother-mcp'
beforeEach(() => process.chdir(mkdtempSync('/tmp/folder-')))

test('a folder gets private files, and a second write of the same touches nothing', async () => {
  await folderTarget('seed').write({ [KEY]: 'key' })
  const first = statSync(`seed/${KEY}`)
  expect(first.mode & 0o777).toBe(0o600)
  await folderTarget('seed').write({ [KEY]: 'key' })
  expect(statSync(`seed/${KEY}`).ino).toBe(first.ino)
  expect(readdirSync('seed', { recursive: true }).sort()).toEqual(['colibri', 'colibri/ssh', KEY])
  expect(String(await (await findSeed('seed')).read(KEY))).toBe('key')
})

test('a replaced file is overwritten before its blocks are freed', async () => {
  await folderTarget('seed').write({ [KEY]: 'old' })
  const old = openSync(`seed/${KEY}`, 'r')
  await folderTarget('seed').write({ [KEY]: 'new' })
  expect(readFileSync(old, 'utf8')).toBe('\0\0\0')
})

test("so it is on FreeBSD's msdosfs, where a removed file still has one link", async () => {
  const { fstatSync } = fs
  const msdosfs = vi.spyOn(fs, 'fstatSync').mockImplementation((file) => Object.assign(fstatSync(file), { nlink: 1 }))
  syncBuiltinESMExports()
  onTestFinished(() => {
    msdosfs.mockRestore()
    syncBuiltinESMExports()
  })
  await folderTarget('seed').write({ [KEY]: 'old' })
  const old = openSync(`seed/${KEY}`, 'r')
  await folderTarget('seed').write({ [KEY]: 'new' })
  expect(msdosfs).toHaveBeenCalled()
  expect(readFileSync(old, 'utf8')).toBe('\0\0\0')
})

test('a hard link to a replaced file keeps its content', async () => {
  await folderTarget('seed').write({ [KEY]: 'old' })
  sh(`ln seed/${KEY} backup`)
  await folderTarget('seed').write({ [KEY]: 'new' })
  expect(readFileSync('backup', 'utf8')).toBe('old')
})

test.each([
  ['full', 'head -c 1M /dev/zero >seed/filler || :', 'it is full'],
  ['read-only', 'mount -o remount,ro seed', 'it is read-only'],
])('a %s folder says so and keeps the old file', async (_, script, message) => {
  sh('mkdir seed; mount -t tmpfs -o size=64k tmpfs seed')
  await folderTarget('seed').write({ [KEY]: 'old' })
  sh(script)
  await expect(folderTarget('seed').write({ [KEY]: 'new' })).rejects.toThrow(message)
  expect(readFileSync(`seed/${KEY}`, 'utf8')).toBe('old')
  expect(readdirSync('seed/colibri')).toEqual(['ssh'])
})

test.each([
  ['ln -s ../../elsewhere seed/colibri/ssh', 'symbolic link'],
  [`mkdir seed/colibri/ssh; ln -s ../../../elsewhere/file seed/${KEY}`, 'symbolic link'],
  [`mkdir seed/colibri/ssh; mkfifo seed/${KEY}`, 'not a plain file'],
  ['touch seed/colibri/ssh', 'not a folder'],
])('after `%s` nothing is written', async (script, message) => {
  sh(`mkdir -p seed/colibri elsewhere; ${script}`)
  await expect(folderTarget('seed').write({ [KEY]: 'key' })).rejects.toThrow(message)
  expect(readdirSync('elsewhere')).toEqual([])
})

test('a medium that loses what it is given replaces nothing', async () => {
  const files = new Map([[KEY, Buffer.from('old')]])
  const nothing = async () => {}
  const failing = seedTarget({
    name: 'a worn stick',
    read: async (path) => files.get(path),
    create: async (path, content) => void files.set(path, Buffer.alloc(content.length)),
    replace: async (from, to) => void files.set(to, files.get(from)),
    makeFolder: nothing,
    removeTree: nothing,
    flush: nothing,
  })
  await expect(failing.write({ [KEY]: 'new' })).rejects.toThrow('read back differently')
  expect(String(files.get(KEY))).toBe('old')
})
