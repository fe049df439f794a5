// What servers really print on stdout: messages among logs, on many lines, or with no newline at the end.
import { isObject } from './json-rpc.ts'
import { RawJson } from './raw-json.ts'

export const MAX_REPLY_BYTES = 10 * 1024 * 1024

export type ServerMessage =
  | { kind: 'request' | 'reply'; fields: Record<string, RawJson | undefined> }
  /** It looks like a reply, and is not JSON. Without an id, it may be any call's. */
  | { kind: 'garbled'; id?: string }

const ID_AT_AN_EDGE = /(?:^\{|["']jsonrpc["']: ?["']2\.0["'],)\s*["']id["']: ?["']?(\d+)/

export class OutputReader {
  private line = ''
  /** The lines so far of a message that is pretty-printed. */
  private block = ''
  private bytes = 0;

  /** Gives the messages that this chunk completes, and throws once one is over the limit. */
  *push(chunk: string): Generator<ServerMessage> {
    for (const part of chunk.split(/(?<=\n)/)) {
      this.line += part
      this.bytes += Buffer.byteLength(part)
      if (this.bytes > MAX_REPLY_BYTES) throw new Error('it printed a message over the limit of 10 MiB')
      const isWhole = part.endsWith('\n') || (part.endsWith('}') && isObject(parsed(this.line)))
      if (isWhole) yield* this.endLine().flatMap((text) => messageIn(text.trim()) ?? [])
    }
  }

  private endLine(): string[] {
    const { line, block } = this
    const isInBlock = block !== '' && !line.startsWith('{')
    const goesOn = isInBlock ? !line.startsWith('}') : line.trimEnd() === '{'
    const text = isInBlock ? block + line : line
    this.line = ''
    this.block = goesOn ? text : ''
    if (!goesOn) this.bytes = 0
    return [isInBlock ? '' : block, goesOn ? '' : text]
  }
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** Undefined for a log line. Logs may be JSON too, and may quote the requests. */
function messageIn(text: string): ServerMessage | undefined {
  if (!/jsonrpc|"(id|method)"/.test(text)) return undefined
  const value = parsed(text)
  if (!isObject(value)) {
    const isReply = /["']jsonrpc["']/.test(text) && /["'](result|error|method)["']/.exec(text)?.[1] !== 'method'
    const isOne = text.indexOf('jsonrpc') === text.lastIndexOf('jsonrpc')
    return isReply ? { kind: 'garbled', id: isOne ? ID_AT_AN_EDGE.exec(text)?.[1] : undefined } : undefined
  }
  const hasOutcome = 'result' in value || 'error' in value
  const kind = hasOutcome || value.method == null ? 'reply' : 'request'
  const isBareReply = hasOutcome && Object.keys(value).every((key) => ['id', 'result', 'error'].includes(key))
  if (kind === 'reply' && !('jsonrpc' in value) && !isBareReply) return undefined
  return { kind, fields: new RawJson(text).fields() }
}
