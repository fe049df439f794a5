// What a search can find, and the bytes that give each thing away.
import type { Key } from './formats.ts'
import type { Chunks, Input, Stored } from './input.ts'

export const SHORTEST_KEY = 48

/** A file in an archive or a file system. */
export interface Member {
  name: string
  start: number
  size: number
}

export interface Packing {
  kind: string
  /** How it starts, as Latin-1. */
  head: RegExp
  /** In the middle of a file, this tells it from chance, and from a program that knows the format. */
  isReal?(bytes: Buffer, offset?: number): boolean
  /** Moves the cursor over the packed bytes, and gives the unpacked ones. A RangeError means that it is damaged. */
  unpack(input: Input, stored?: Stored): Chunks
}

/** `start` counts from the start of the window. */
export interface Found {
  start: number
  key?: Key
  /** Its own `start` counts from the start of its header. */
  member?: Member
  packing?: Packing
  /** Where something else may start as a file does, counted as a member's `start` is. */
  next?: number
  /** 1 for a deflated member of a zip, and -1 for its entry in the zip's directory. */
  zipCount?: number
  /** Why this place can't be checked. */
  reason?: string
}

export interface Signature {
  bytes: Buffer
  /** `at` is where `bytes` lie in the window, and `base` where the window starts in its content. */
  read(window: Buffer, at: number, base: number): Found | undefined
}

/** For a header that has `magic` in it, `lead` bytes from its start. */
export function signature(
  magic: string,
  lead: number,
  read: (header: Buffer, offset: number) => Omit<Found, 'start'> | false | undefined,
): Signature {
  return {
    bytes: Buffer.from(magic, 'latin1'),
    read(window, at, base) {
      const start = at - lead
      try {
        const found = start >= 0 && read(window.subarray(start), base + start)
        return found ? { start, ...found } : undefined
      } catch (error) {
        if (error instanceof RangeError) return undefined
        throw error
      }
    },
  }
}

/** The base64 that `bytes` start with, through line breaks and their escapes, and how much text that is. */
export function base64At(bytes: Buffer, most: number): { digits: string; length: number } {
  const [text = ''] = /^(?:[A-Za-z\d+/\s]+|\\{1,8}[nr/])*/.exec(latin1(bytes, 0, most)) ?? []
  return { digits: text.replace(/\\+[nr]|[\s\\]/g, ''), length: text.length }
}

export const latin1 = (bytes: Buffer, from = 0, length = 64): string => bytes.toString('latin1', from, from + length)
