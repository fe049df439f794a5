// Tables that fit the terminal. Detail goes first, then the middle of long text; a figure is never silently cut.
import chalk from 'chalk'
import stringWidth from 'string-width'
import { printable } from '../../runtime/shared/text.ts'

/** Text, and perhaps a note after it that is never cut. */
export type Cell = string | [text: string, note: string]

export interface Form {
  title: string
  cells: Cell[]
}

export interface Column extends Form {
  /** For a terminal that is too narrow. */
  brief?: Form
  /** Numbers stand on the right and are never cut. */
  numeric?: boolean
  paint?(text: string, row: number): string
}

interface Measured {
  column: Column
  /** The title comes first. */
  cells: { text: string; note: string; width: number }[]
  width: number
  widestNote: number
}

/** How far text is cut before a column turns brief, and how far after all have. */
const ROOMY = 20
const TIGHT = [ROOMY, 10, 6]
const SHORTEST_TEXT = 8

export function table(columns: Column[], width: number): string[] {
  const full = columns.map((column) => measure(column, column))
  const chosen = [...full]
  const fit = (textWidth: number, gap: number): string[] | undefined => {
    const widthsAt = (most: number): number[] => chosen.map((each, place) => widthOf(each, place, most))
    const fits = (most: number): boolean => widthsAt(most).reduce((sum, each) => sum + gap + each) <= width
    if (!fits(textWidth)) return undefined
    let most = textWidth
    while (fits(most + 0.5) && chosen.some((each) => each.width > most)) most += 0.5
    return draw(chosen, widthsAt(most), gap)
  }

  let lines = fit(ROOMY, 2)
  if (lines) return lines
  const briefs = columns.flatMap((column, place) => {
    const brief = column.brief && measure(column, column.brief)
    return brief ? { place, brief, saving: (full[place] as Measured).width - brief.width } : []
  })
  for (const { place, brief } of briefs.sort((a, b) => b.saving - a.saving)) {
    chosen[place] = brief
    lines = fit(ROOMY, 2)
    if (lines) return lines
  }
  for (const textWidth of TIGHT) lines ??= fit(textWidth, 2) ?? fit(textWidth, 1)
  return lines ?? stacked(full, width)
}

/** The first column names the row, so it gets twice the room. */
function widthOf({ column, width, widestNote }: Measured, place: number, most: number): number {
  if (column.numeric) return width
  return Math.min(width, Math.max(Math.floor(place === 0 ? 2 * most : most), widestNote + SHORTEST_TEXT))
}

function measure(column: Column, { title, cells }: Form): Measured {
  const measured = [title, ...cells].map((cell) => {
    const [text, note] =
      typeof cell === 'string' ? [printable(cell), ''] : [printable(cell[0]), cell[1] && ` ${cell[1]}`]
    return { text, note, width: stringWidth(text) + note.length }
  })
  return {
    column,
    cells: measured,
    width: measured.reduce((most, cell) => Math.max(most, cell.width), 0),
    widestNote: measured.reduce((most, cell) => Math.max(most, cell.note.length), 0),
  }
}

function draw(columns: Measured[], widths: number[], gap: number): string[] {
  const drawn = columns.map(({ column, cells }, place) => {
    const width = widths[place] as number
    return cells.map((cell, row) => {
      const whole = cell.width <= width
      const text = whole ? cell.text + cell.note : cut(cell.text, width - cell.note.length) + cell.note
      const padding = ' '.repeat(Math.max(0, width - (whole ? cell.width : stringWidth(text))))
      const painted = row === 0 ? chalk.bold(text) : (column.paint?.(text, row - 1) ?? text)
      return column.numeric ? padding + painted : painted + padding
    })
  })
  return (drawn[0] ?? []).map((_, row) =>
    drawn
      .map((cells) => cells[row])
      .join(' '.repeat(gap))
      .trimEnd(),
  )
}

/** One line a field, where even the briefest table is too wide. */
function stacked(columns: Measured[], width: number): string[] {
  const titleWidth = Math.max(...columns.map(({ column }) => column.title.length)) + 1
  return (columns[0]?.column.cells ?? []).flatMap((_, row) => [
    ...(row > 0 ? [''] : []),
    ...columns.map(({ column, cells }) => {
      const { text = '', note = '' } = cells[row + 1] ?? {}
      const value = column.numeric ? text.trim() : cut(text, Math.max(1, width - titleWidth - note.length))
      return chalk.bold(column.title.padEnd(titleWidth)) + value + note
    }),
  ])
}

const graphemes = new Intl.Segmenter()

/** Cuts in the middle, because names in a hive often differ only at the end. */
export function cut(text: string, width: number): string {
  if (stringWidth(text) <= width) return text
  const letters = /^[ -~]*$/.test(text) ? [...text] : Array.from(graphemes.segment(text), ({ segment }) => segment)
  const end = leading(letters.toReversed(), width >> 1)
    .reverse()
    .join('')
  return `${leading(letters, width - 1 - stringWidth(end)).join('')}…${end}`
}

function leading(letters: string[], width: number): string[] {
  let used = 0
  const firstTooMany = letters.findIndex((letter) => {
    used += stringWidth(letter)
    return used > width
  })
  return letters.slice(0, Math.max(0, firstTooMany))
}

/** A table with sentences of ours below it. */
export function withNotes(lines: string[], notes: (string | false)[], width: number): string {
  const below = notes.flatMap((note) => (note ? wrapped(note, width) : []))
  return `${[...lines, ...(lines.length > 0 ? [''] : []), ...below].join('\n')}\n`
}

function wrapped(sentence: string, width: number): string[] {
  const lines: string[] = []
  for (const word of sentence.split(' ')) {
    const last = lines.at(-1)
    if (last !== undefined && last.length + word.length < width) lines[lines.length - 1] = `${last} ${word}`
    else lines.push(word)
  }
  return lines
}
