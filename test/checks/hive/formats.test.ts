import { existsSync } from 'node:fs'
import { stripVTControlCharacters } from 'node:util'
import fc from 'fast-check'
import stringWidth from 'string-width'
import { expect, test } from 'vitest'
import { dollars, safeCsv, safeJson } from '../../../checks/hive/wording.ts'
import { table } from '../../../provision/cli/table.ts'
import { descendsFromBridge, fromPs } from '../../../runtime/bridge/caller.ts'
import { ESCAPES, FORMULA, RAW_CONTROL } from './hostile.ts'

const plainTable = (columns, width) => table(columns, width).map(stripVTControlCharacters)
const piece = fc.constantFrom('a', 'long-name', ' ', '模型', 'ｗ', '👩‍👩‍👧', '🇳🇴', 'e\u0301', '\t', ESCAPES)
const text = fc.array(piece, { maxLength: 12 }).map((pieces) => pieces.join(''))

test('a table fits any terminal, with its figures and notes whole and in line', () => {
  const row = fc.record({ name: text, model: text, count: fc.nat(1e9).map(String) })
  fc.assert(
    fc.property(fc.array(row, { minLength: 1, maxLength: 3 }), fc.integer({ min: 24, max: 120 }), (rows, width) => {
      const lines = plainTable(
        [
          { title: 'NAME', cells: rows.map(({ name }) => [name, '(unlinked)']) },
          { title: 'MODEL', cells: rows.map(({ model }) => model) },
          { title: 'TASKS', cells: rows.map(({ count }) => count), numeric: true },
        ],
        width,
      )
      expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(width)
      expect(lines.join('\n')).not.toMatch(RAW_CONTROL)
      expect(lines.join('\n').split('(unlinked)')).toHaveLength(rows.length + 1)
      for (const { count } of rows) expect(lines.some((line) => line.endsWith(` ${count}`))).toBe(true)
      if (lines[0].includes('TASKS')) expect(new Set(lines.map((line) => stringWidth(line))).size).toBe(1)
    }),
    { seed: 7, numRuns: 120 },
  )
})

test('a narrower table gives up detail, then the middle of names, then its shape', () => {
  const columns = [
    { title: 'NAME', cells: ['clawdie-live-a1b2c3'] },
    { title: 'CPU', cells: ['4c Intel N100'], brief: { title: 'CPU', cells: ['4c'] } },
    { title: 'TASKS', cells: ['12'], numeric: true },
  ]
  expect(plainTable(columns, Infinity)[1]).toBe('clawdie-live-a1b2c3  4c Intel N100     12')
  expect(plainTable(columns, 32)[1]).toBe('clawdie-live-a1b2c3  4c      12')
  expect(plainTable(columns, 25)[1]).toBe('clawdi…a1b2c3  4c      12')
  expect(plainTable(columns, 19)).toEqual(['NAME  clawdi…a1b2c3', 'CPU   4c Intel N100', 'TASKS 12'])
})

test.each([
  [FORMULA, `"'=HYPERLINK(""http://example.invalid"",""x"")"`],
  ['+1', "'+1"],
  ['-1', "'-1"],
  ['@SUM(A1)', "'@SUM(A1)"],
  ['  =1', "'  =1"],
  ['＝1', "'＝1"],
  ['a;=1+1;b', "a;'=1+1;b"],
  ['\t=1', '\\u0009=1'],
  ['a\n=1', 'a\\u000a=1'],
  ['gpt-4, mini', '"gpt-4, mini"'],
])('in CSV, %j stays text, and a refund stays a number', (model, cell) => {
  expect(safeCsv(['model', 'cost_usd'], [{ model, cost_usd: '-0.5' }])).toBe(`model,cost_usd\n${cell},-0.5\n`)
})

test('JSON keeps every value and holds no raw control character', () => {
  const document = { [ESCAPES]: [ESCAPES, '\u007f\u2028'] }
  expect(safeJson(document)).not.toMatch(RAW_CONTROL)
  expect(JSON.parse(safeJson(document))).toEqual(document)
})

test('dollars keep all their digits', () => {
  const amounts = ['0', '0.00000015', '12345678901234567890.1', '-1234.5', 'NaN']
  expect(amounts.map(dollars)).toEqual(['0.00', '0.00000015', '12,345,678,901,234,567,890.10', '-1,234.50', 'NaN'])
})

test('a process descends from the bridge through any number of parents', () => {
  const processes = {
    1: { parent: 0, command: 'init' },
    2: { parent: 1, command: 'node /usr/local/lib/colibri/load.cjs colibri-mcp-ssh --key SHA256:x' },
    3: { parent: 2, command: 'proxy' },
    4: { parent: 3, command: 'sh' },
    5: { parent: 1, command: 'node /usr/local/lib/colibri/load.cjs colibri-mcp' },
  }
  expect([4, 5].map((pid) => descendsFromBridge(pid, (id) => processes[id]))).toEqual([true, false])
})

test.runIf(existsSync('/bin/ps'))('without /proc, ps tells the parents', () => {
  expect(fromPs()(process.pid)?.parent).toBe(process.ppid)
})
