import { mkdtemp, readdir } from 'node:fs/promises'
import { expect, test } from 'vitest'
import { asUser } from '../../provision/host/accounts.ts'

test("acting as another user never takes root's rights from a file operation under way", async () => {
  const rootOnly = await mkdtemp('/tmp/root-only')
  for (let round = 0; round < 100; round++) {
    const reads = Promise.all(Array.from({ length: 50 }, () => readdir(rootOnly)))
    expect(await asUser({ uid: 65_534, gid: 65_534 }, () => process.geteuid())).toBe(65_534)
    await reads
  }
  expect(process.geteuid()).toBe(0)
})
