// The headers of archives. A member is searched where it lies, so its header only has to give its name and its start.
import { latin1, type Signature, signature } from './signature.ts'

const nameAt = (header: Buffer, from: number, length: number): string =>
  header.toString('utf8', from, from + length).split('\0')[0] ?? ''

const TAR = signature('star', 258, (header) => {
  const size = /^ *([0-7]+)[ \0]*$/.exec(latin1(header, 124, 12))?.[1]
  const folder = header[262] === 0 ? nameAt(header, 345, 155) : ''
  const name = `${folder && `${folder}/`}${nameAt(header, 0, 100)}`
  return size !== undefined && { member: { name, start: 512, size: Number.parseInt(size, 8) } }
})

/** The kind that initrds and RPM packages have. */
const CPIO = signature('07070', 0, (header) => {
  if (!/^07070[12][\dA-Fa-f]{104}/.test(latin1(header, 0, 110))) return undefined
  const [size = 0, nameSize = 0] = [54, 94].map((at) => Number.parseInt(latin1(header, at, 8), 16))
  if (nameSize > 4096) return undefined
  const member = { name: nameAt(header, 110, nameSize), start: (113 + nameSize) & ~3, size }
  if (member.name !== 'TRAILER!!!') return { member }
  // The kernel skips zeros here, and unpacks what follows.
  const zeros = header.subarray(member.start, 65_536).findIndex(Boolean)
  return { member, next: member.start + Math.max(0, zeros) }
})

const OLD_CPIO = signature('070707', 0, (header) => {
  const [, nameSize = 0, size = 0] =
    /^[0-7]{59}([0-7]{6})([0-7]{11})/.exec(latin1(header, 0, 76))?.map((digits) => Number.parseInt(digits, 8)) ?? []
  return (
    nameSize > 0 && nameSize <= 4096 && { member: { name: nameAt(header, 76, nameSize), start: 76 + nameSize, size } }
  )
})

/** A .deb is one of these. */
const AR = signature(' `\n', 57, (header) => {
  const [, name = '', size] = /^([ -~]{16})[\d ]{32}(\d[\d ]{9})/.exec(latin1(header)) ?? []
  return size !== undefined && { member: { name: name.replace(/\/? *$/, ''), start: 60, size: Number(size) } }
})

const U_BOOT = signature('\x27\x05\x19\x56', 0, (header) => {
  const isPlausible = header.subarray(28, 32).every((code) => code < 64)
  return isPlausible && { member: { name: nameAt(header, 32, 32), start: 64, size: header.readUInt32BE(12) } }
})

export const MEMBERS: Signature[] = [TAR, CPIO, OLD_CPIO, AR, U_BOOT]

/** The header that `CPIO` reads. */
export function cpioHeader(name: string, size: number): Buffer {
  const length = Buffer.byteLength(name) + 1
  const fields = [0, 0, 0, 0, 0, 0, Math.min(size, 2 ** 32 - 1), 0, 0, 0, 0, length, 0]
  const header = Buffer.alloc((113 + length) & ~3)
  header.write(`070701${fields.map((field) => field.toString(16).padStart(8, '0')).join('')}${name}`)
  return header
}
