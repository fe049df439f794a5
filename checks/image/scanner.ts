// Streams bytes through one window of fixed size.
import { readSync } from 'node:fs'
import type { Extent } from '../../provision/seed/media/disk.ts'
import type { Key } from './formats.ts'
import { AFTER, BEFORE, findMarkers } from './markers.ts'
import { findOpaque } from './opaque.ts'

export interface Listener {
  key(key: Key, offset: number): void
  opaque(kind: string, offset: number): void
  /** A file that starts as a key does, and goes on somewhere else. */
  fragment?(offset: number): void
}

// Small enough to stay in the processor's cache between the read and the search.
export const WINDOW_SIZE = 512 * 1024
// Scans run one after the other, and share it.
const memory = Buffer.allocUnsafeSlow(WINDOW_SIZE)
const FIRST_SECTOR_OF_KEY =
  /^-----BEGIN [A-Z ]+-----\r?\n(?:[\w-]+: .*\r?\n)*(?:\r?\n)?(?:[A-Za-z\d+/]{64,76}\r?\n)+[A-Za-z\d+/\r]*$/

/** The extent starts at a sector. Its size may be Infinity, to read to the end. Gives the number of bytes read. */
export function scanExtent(fd: number, { offset, size }: Extent, listener: Listener): number {
  const window = slidingWindow(offset, listener)
  let done = 0
  while (done < size) {
    const room = window.room()
    const count = readSync(fd, room, 0, Math.min(room.length, size - done), offset + done)
    if (count === 0) break
    window.filled(count)
    done += count
  }
  window.finish()
  return done
}

export async function scanStream(stream: AsyncIterable<Buffer> | Iterable<Buffer>, listener: Listener): Promise<void> {
  const window = slidingWindow(0, listener)
  try {
    for await (const chunk of stream) {
      for (let done = 0; done < chunk.length; ) {
        const count = chunk.copy(window.room(), 0, done)
        window.filled(count)
        done += count
      }
    }
  } finally {
    window.finish()
  }
}

/** Every byte is searched once, at a time when the window also holds all of a block around it. */
function slidingWindow(
  start: number,
  listener: Listener,
): { room(): Buffer; filled(count: number): void; finish(): void } {
  let [base, searched, length] = [start, 0, 0]
  const search = (to: number): void => {
    const window = memory.subarray(0, length)
    findOpaque(window, searched, to, (kind, at) => listener.opaque(kind, base + at))
    findMarkers(window, searched, to, (marker, at) => {
      const { start, key } = marker.read(window, at) ?? {}
      if (start === undefined) return
      if (key) listener.key(key, base + start)
      else if (isFragment(window, start)) listener.fragment?.(base + start)
    })
  }
  return {
    room: () => memory.subarray(length),
    filled(count) {
      length += count
      if (length < WINDOW_SIZE) return
      search(length - AFTER)
      memory.copyWithin(0, length - AFTER - BEFORE)
      base += length - AFTER - BEFORE
      searched = BEFORE
      length = BEFORE + AFTER
    },
    finish: () => search(length),
  }
}

function isFragment(window: Buffer, start: number): boolean {
  if (start % 512 !== 0 || !FIRST_SECTOR_OF_KEY.test(window.toString('latin1', start, start + 512))) return false
  return !/^-----BEGIN [A-Z ]+-----[\w\s+/=:,.-]*?-----END /.test(window.toString('latin1', start, start + AFTER / 4))
}
