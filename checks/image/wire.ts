// The two binary encodings that keys come in. Readers throw a RangeError on bytes that end too soon.

function take(bytes: Buffer, at: number, length: number): Buffer {
  if (at + length > bytes.length) throw new RangeError('cut short')
  return bytes.subarray(at, at + length)
}

/** The first `count` of SSH's length-prefixed strings, and what follows them. */
export function sshStrings(bytes: Buffer, count: number): { strings: Buffer[]; rest: Buffer } {
  const strings: Buffer[] = []
  let at = 0
  while (strings.length < count) {
    const string = take(bytes, at + 4, bytes.readUInt32BE(at))
    strings.push(string)
    at += 4 + string.length
  }
  return { strings, rest: bytes.subarray(at) }
}

export function sshBlob(...strings: (string | Buffer)[]): Buffer {
  return Buffer.concat(
    strings.flatMap((string) => {
      const length = Buffer.alloc(4)
      length.writeUInt32BE(string.length)
      return [length, Buffer.from(string)]
    }),
  )
}

export interface DerValue {
  tag: number
  content: Buffer
  /** With its tag and length. */
  whole: Buffer
}

export function derValue(bytes: Buffer): DerValue {
  const first = bytes.readUInt8(1)
  const lengthBytes = first & 0x80 ? first & 0x7f : 0
  const content = take(bytes, 2 + lengthBytes, lengthBytes ? bytes.readUIntBE(2, lengthBytes) : first)
  return { tag: bytes.readUInt8(0), content, whole: bytes.subarray(0, 2 + lengthBytes + content.length) }
}

export function derChildren(parent: DerValue | undefined): DerValue[] {
  const children: DerValue[] = []
  for (let rest = parent?.tag === 0x30 ? parent.content : Buffer.alloc(0); rest.length > 0; ) {
    const child = derValue(rest)
    children.push(child)
    rest = rest.subarray(child.whole.length)
  }
  return children
}
