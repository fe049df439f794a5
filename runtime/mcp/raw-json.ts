// JSON that we only pass on stays text. Parsing would round its numbers, and can take twenty times the memory.

/** A valid JSON text, which can be taken apart without parsing it. */
export class RawJson {
  readonly text: string

  constructor(text: string) {
    this.text = text.trim()
  }

  get isObject(): boolean {
    return this.text.startsWith('{')
  }

  get isArray(): boolean {
    return this.text.startsWith('[')
  }

  parse(): unknown {
    return JSON.parse(this.text)
  }

  /** An object's fields, less those that are null. Many servers write null for a field that they leave out. */
  fields(): Record<string, RawJson | undefined> {
    const parts = this.isObject ? this.parts() : []
    const pairs = parts.flatMap((key, at) => (at % 2 === 0 ? [[key.parse(), parts[at + 1]] as const] : []))
    return Object.fromEntries([...new Map(pairs)].filter(([, value]) => value?.text !== 'null'))
  }

  items(): RawJson[] {
    return this.isArray ? this.parts() : []
  }

  /** The same value without null fields, in so many levels of objects. */
  withoutNulls(levels: number): RawJson {
    if (levels === 0 || !this.text.includes('null')) return this
    if (this.isArray) return rawJson(this.items().map((item) => (item.isObject ? item.withoutNulls(levels) : item)))
    if (!this.isObject) return this
    const fields = Object.entries(this.fields()).map(([key, value]) => [key, value?.withoutNulls(levels - 1)])
    return rawJson(Object.fromEntries(fields))
  }

  /** What stands between the outermost brackets, commas and colons. */
  private parts(): RawJson[] {
    const { text } = this
    const parts: RawJson[] = []
    for (let at = 1, start = 1, depth = 0, inString = false; at < text.length; at++) {
      const char = text[at]
      if (char === '"') inString = !inString
      else if (inString) at += char === '\\' ? 1 : 0
      else if (depth === 0 && (char === ',' || char === ':' || at === text.length - 1)) {
        parts.push(new RawJson(text.slice(start, at)))
        start = at + 1
      } else if (char === '{' || char === '[') depth++
      else if (char === '}' || char === ']') depth--
    }
    return parts[0]?.text ? parts : []
  }
}

export const rawJson = (value: unknown): RawJson => new RawJson(toJson(value))

/** Like JSON.stringify, on one line. A RawJson or a bigint inside the value keeps its text. */
export function toJson(value: unknown): string {
  if (value instanceof RawJson) return value.text.replace(/[\r\n]/g, ' ')
  if (typeof value === 'bigint') return `${value}`
  if (typeof value !== 'object' || value === null || value instanceof Date) return JSON.stringify(value ?? null)
  if (Array.isArray(value)) return `[${value.map(toJson)}]`
  const fields = Object.entries(value).filter(([, field]) => field !== undefined)
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${toJson(field)}`)}}`
}
