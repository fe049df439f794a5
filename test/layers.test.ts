// Imports run one way, also those of types.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { ROOT } from './support/images.ts'

/** From the bottom up. A file may import from its own folder and from lower lines. `provision/*` is the scripts there. */
const LAYERS = [
  'runtime/shared',
  'runtime/mcp',
  'runtime/bridge',
  'runtime/hive',
  'runtime/node runtime/gateway',
  'runtime/bin',
  'provision/formats provision/engine',
  'provision/host',
  'provision/sshd provision/postgres provision/build',
  'provision/keys provision/seed/media',
  'provision/seed provision/fleet',
  'provision/backup',
  'provision/steps/shared',
  'provision/steps/mother provision/steps/node provision/steps/gateway',
  'provision/steps/restore',
  'provision/cli',
  'provision/*',
  'provision/restore.ts',
  'checks/doctor checks/image checks/hive',
  'checks/doctor/mother checks/doctor/node',
  'checks/*',
].map((line) => line.split(' '))

function placeOf(file) {
  const holds = (folder) =>
    folder.endsWith('*') ? `${dirname(file)}/*` === folder : `${file}/`.startsWith(`${folder}/`)
  const [folder] = LAYERS.flat()
    .filter(holds)
    .sort((a, b) => b.length - a.length)
  return { folder, level: LAYERS.findIndex((line) => line.includes(folder)) }
}

function importsAgainstLayers(imports) {
  return [...imports].flatMap(([file, targets]) => {
    const from = placeOf(file)
    if (!from.folder) return `${file} is in no layer`
    const isAllowed = ({ folder, level }) => level < from.level || (folder === from.folder && !folder.endsWith('*'))
    return targets.filter((target) => !isAllowed(placeOf(target))).map((target) => `${file} -> ${target}`)
  })
}

function cyclesIn(imports) {
  const done = new Set()
  const visit = (file, path) => {
    if (path.includes(file)) return [...path.slice(path.indexOf(file)), file].join(' -> ')
    if (done.has(file)) return []
    const cycles = (imports.get(file) ?? []).flatMap((target) => visit(target, [...path, file]))
    done.add(file)
    return cycles
  }
  return [...imports.keys()].flatMap((file) => visit(file, []))
}

const sources = new Map(
  ['runtime', 'provision', 'checks']
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((path) => join(folder, path)))
    .filter((file) => file.endsWith('.ts'))
    .map((file) => [file, readFileSync(join(ROOT, file), 'utf8')]),
)
const imports = new Map(
  [...sources].map(([file, text]) => [
    file,
    [...text.matchAll(/(?:from |import ?\(?|require\()'(\.[^']*\.ts)'/g)].map(([, path]) => join(dirname(file), path)),
  ]),
)

test('no import runs against the layers', () => {
  expect(imports.get('provision/mother.ts')).toContain('provision/cli/command.ts')
  expect(importsAgainstLayers(imports)).toEqual([])
})

test('there is no import cycle', () => expect(cyclesIn(imports)).toEqual([]))

test('both faults are found where they exist', () => {
  const [low, high] = ['provision/engine/a.ts', 'provision/cli/b.ts']
  const faulty = new Map([
    [low, [high]],
    [high, [low]],
  ])
  expect(importsAgainstLayers(faulty)).toEqual([`${low} -> ${high}`])
  expect(cyclesIn(faulty)).toEqual([`${low} -> ${high} -> ${low}`])
})

test('no process changes its own user id', () => {
  const changing = [...sources].filter(([, text]) => /\b(sete?[ug]id|setgroups|initgroups)\b/.test(text))
  expect(changing.map(([file]) => file)).toEqual([])
})
