/** Each line with its own ending, so that joining them gives the text back. */
export function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? []
}

export function endingOf(line: string): string {
  return /\r?\n$/.exec(line)?.[0] ?? ''
}

/** Adds lines at the end, also where the last line lacks its newline. */
export function appendLines(text: string, lines: string[]): string {
  if (lines.length === 0) return text
  return `${text}${text === '' || text.endsWith('\n') ? '' : '\n'}${lines.join('\n')}\n`
}

/** With Unix line ends, and one after the last line. */
export function withUnixLineEnds(text: string): string {
  return text.replace(/\r+\n?/g, '\n').replace(/[^\n]$/, '$&\n')
}
