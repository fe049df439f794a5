// Recognises content whose bytes are not the bytes of its files, and which the guard can't unpack.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these are binary formats
import { latin1, SHORTEST_KEY, type Signature, signature } from './signature.ts'

const AT_THE_START: [kind: string, magic: string, at?: number][] = [
  ['lzop', '\x89LZO\0'],
  ['7z', '7z\xbc\xaf\x27\x1c'],
  ['RAR', 'Rar!\x1a\x07'],
  ['CAB', 'MSCF\0\0\0\0'],
  ['WIM', 'MSWIM\0\0\0'],
  ['qcow', 'QFI\xfb'],
  ['VMDK', 'KDMV'],
  ['VMDK', '# Disk DescriptorFile'],
  ['VHD', 'conectix'],
  ['VHDX', 'vhdxfile'],
  ['VDI', '\x7f\x10\xda\xbe', 64],
  ['Android sparse image', '\x3a\xff\x26\xed'],
  ['big-endian squashfs', 'sqsh\0'],
  ['cramfs', 'Compressed ROMFS', 16],
  ['UBI', 'UBI#\x01'],
  ['UBIFS', '\x31\x18\x10\x06'],
  ['JFFS2', '\x85\x19\x03\x20'],
  ['JFFS2', '\x85\x19\x01\xe0'],
  ['EROFS', '\xe2\xe1\xf5\xe0', 1024],
  ['F2FS', '\x10\x20\xf5\xf2', 1024],
  ['HFS+', 'H+\0\x04', 1024],
  ['NTFS', 'NTFS    ', 3],
  ['btrfs', '_BHRfS_M', 65_600],
  ['bcachefs', '\xc6\x85\x73\xf6', 4120],
  ['APFS', 'NXSB', 32],
  ['LUKS', 'LUKS\xba\xbe'],
  ['BitLocker', '-FVE-FS-', 3],
]

/** `start` is where a file or a partition starts in the window, and `end` where it ends. */
export function opaqueKind(window: Buffer, start: number, end: number): string | undefined {
  for (const [kind, magic, lead = 0] of AT_THE_START) {
    const at = start + lead
    if (at < end && window[at] === magic.charCodeAt(0) && latin1(window, at, magic.length) === magic) return kind
  }
  return undefined
}

const MAGIC =
  /^(\x1f[\x8b\x9d\x9e]|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh|.{4}1AY&SY|\x04\x22\x4d\x18|LZIP|PK\x03\x04|PACK\0\0\0)/s
const PACKED_NAME =
  /(\.(t?gz|t?xz|t?zst|t?bz2|lz[4o]?|lzma|Z|br|7z|rar|zip|jar|sfs|squashfs)|initrd\.img[^/]*|initramfs[^/]*\.img)$/
/** What macOS and GnuPG keep beside a file, under nearly its name. */
const SIDE_FILE = /(^|\/)\._[^/]*$|\.sig$/
const TEXT = /^[^\0-\x08\x0e-\x1f\ufffd]+\ufffd?$/

/** By its name or its first bytes. Text does not count: links and dpkg's notes have such names too. */
export function seemsPacked(name: string, head: string): boolean {
  const isNamed = PACKED_NAME.test(name) && !SIDE_FILE.test(name)
  return (isNamed || MAGIC.test(head)) && head.length >= SHORTEST_KEY && !TEXT.test(String(Buffer.from(head, 'latin1')))
}

/**
 * These count in any sector, which finds them as a file in an ISO image, under a BSD label and in LVM.
 * So each has a second test, which keeps chance and the programs that know these formats from matching.
 */
const IN_ANY_SECTOR: [kind: string, magic: string, confirm: (sector: Buffer) => boolean, at?: number][] = [
  ['ZFS', '\x0c\xb1\xba\0\0\0\0\0', (sector) => sector.readBigUInt64LE(8) <= 5000n],
  ['ZFS', '\xba\xb1\x0c', (sector) => sector.readUIntBE(0, 5) === 0 && sector.readBigUInt64BE(8) <= 5000n, 5],
  ['LUKS', 'LUKS\xba\xbe\0', (sector) => /^[\da-f]{8}-/.test(latin1(sector, 168))],
  ['GELI', 'GEOM::ELI\0\0\0\0\0\0\0', (sector) => sector.readUInt32LE(16) < 16],
  ['uzip', '#!/bin/sh\n#', (sector) => /^[VLZ]\d\.\d/.test(latin1(sector, 11)) && sector[131] === 0],
  ['EROFS', '\xe2\xe1\xf5\xe0', (sector) => sector.readUInt8(12) - 9 < 8 && sector.readUInt16LE(90) === 0],
  ['qcow', 'QFI\xfb\0\0\0', (sector) => sector.readUInt32BE(20) >= 9 && sector.readUInt32BE(20) <= 21],
  ['VMDK', 'KDMV', (sector) => latin1(sector, 73, 4) === '\n \r\n'],
  ['btrfs', '_BHRfS_M', (sector) => sector.readBigUInt64LE(48) === 65_536n, 64],
  ['zisofs', '\x37\xe4\x53\x96\xc9\xdb\xd6\x07', (sector) => sector[12] === 4],
  ['7z', '\xbc\xaf\x27\x1c\0', (sector) => latin1(sector, 0, 2) === '7z' && sector.readUInt8(7) > 0, 2],
  ['RAR', 'r!\x1a\x07', (sector) => /^Rar!..(\0..s|\x01\0.{5}[\x01\x04])/s.test(latin1(sector)), 2],
  ['lzop', '\x89LZO\0\r\n\x1a\n', (sector) => sector[9] === 0x10],
]

export const OPAQUE: Signature[] = IN_ANY_SECTOR.map(([kind, magic, confirm, at = 0]) =>
  signature(
    magic,
    at,
    (sector, offset) => offset % 512 === 0 && confirm(sector) && { reason: `can't see into ${kind}` },
  ),
)
