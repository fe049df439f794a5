import { expect, test } from 'vitest'
import { bundleAll } from '../../provision/build/bundles.ts'

/** Text that each library leaves in a bundle. */
const MARKS = { zx: 'node_modules/zx/', chalk: 'ansi256', prompts: 'node_modules/prompts/' }

const librariesIn = (bundle) =>
  Object.keys(MARKS).filter((name) => [...bundle.values()].some((file) => file.includes(MARKS[name])))

test('what stays on a host holds no zx, chalk or prompts', async () => {
  const { cli, runtime } = await bundleAll()
  expect(librariesIn(cli)).toEqual(['zx', 'chalk', 'prompts'])
  expect([...runtime.keys()]).toContain('import-seed.cjs')
  expect(librariesIn(runtime)).toEqual([])
})
