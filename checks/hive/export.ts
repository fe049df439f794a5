// JSON and CSV. Both end up in terminals too.
import { stringify } from 'csv-stringify/sync'
import { printable } from '../../runtime/shared/text.ts'

/** Where a cell may begin: spreadsheets in much of the world split at semicolons, whatever the quotes say. */
const BEFORE_FORMULA = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g

/** JSON escapes only some control characters. The escapes of the others change no value. */
export function safeJson(document: object): string {
  return `${JSON.stringify(document, null, 2).replace(/[^\n -~]+/g, printable)}\n`
}

/** Text gets an apostrophe where a spreadsheet would see a formula. Columns of dollars hold only our own numbers. */
export function safeCsv(columns: string[], rows: object[]): string {
  return stringify(rows, {
    header: true,
    columns,
    cast: {
      boolean: String,
      string: (text, { column }) =>
        String(column).endsWith('_usd') ? text : printable(text).replace(BEFORE_FORMULA, "$1'"),
    },
  })
}
