import { chmodSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { expect, onTestFinished, test } from 'vitest'
import { fileChanges, removalChanges } from '../../../provision/engine/file-changes.ts'

const owner = { name: 'me', find: async () => ({ uid: process.getuid(), gid: process.getgid() }) }

function fileWith(content, mode) {
  const folder = mkdtempSync(`${tmpdir()}/colibri-engine-`)
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const path = `${folder}/file`
  if (content !== undefined) writeFileSync(path, content)
  if (mode) chmodSync(path, mode)
  return { folder, path }
}

test.each([
  ['a missing file', [], {}, [/^create/, '@@ line 1\n+new'], 0o640],
  ['other content', ['old\n', 0o600], {}, [/^rewrite/, '@@ line 1\n-old\n+new'], 0o640],
  ['a secret', ['old\n', 0o600], { noDiff: true }, [/^rewrite/, undefined], 0o640],
  ['another mode', ['new\n', 0o666], {}, [/with mode 640/, undefined], 0o640],
  ['a mode that is fine too', ['old\n', 0o604], { accepts: () => true }, [/^rewrite/, expect.any(String)], 0o604],
])('%s', async (_, before, more, [summary, diff], mode) => {
  const { folder, path } = fileWith(...before)
  const spec = { path, content: 'new\n', mode: 0o640, owner, ...more }
  const [change, ...others] = await fileChanges(spec)
  expect([change.summary, change.diff, others]).toEqual([expect.stringMatching(summary), diff, []])
  await change.apply()
  expect([readFileSync(path, 'utf8'), statSync(path).mode & 0o777, readdirSync(folder)]).toEqual([
    'new\n',
    mode,
    ['file'],
  ])
  expect(await fileChanges(spec)).toEqual([])
})

test('the old content is backed up, and an edit that came in between is not overwritten', async () => {
  const { path } = fileWith('old')
  const backups = []
  const spec = { path, content: 'new', mode: 0o600, owner, backUp: (_, old) => backups.push(String(old)) }
  const [stale] = await fileChanges(spec)
  writeFileSync(path, 'edited')
  await expect(stale.apply()).rejects.toThrow('somebody else changed')
  await (await fileChanges(spec))[0].apply()
  expect(backups).toEqual(['edited'])
})

test('files and empty folders are removed, and a folder with content stays', () => {
  const { folder, path } = fileWith('x')
  mkdirSync(`${folder}/empty`)
  const changes = removalChanges(folder, path, `${folder}/empty`, `${folder}/missing`)
  for (const change of changes) change.apply()
  expect([changes.length, readdirSync(folder)]).toEqual([2, []])
})
