// Text in a given number of terminal columns.
import stringWidth from 'string-width'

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
