// Recognises content whose bytes on disk are not the bytes of its files.

const has = (bytes: Buffer, at: number, magic: string): boolean =>
  bytes.toString('latin1', at, at + magic.length) === magic

/** How much of the start of a file or partition `opaqueKind` wants. */
export const HEAD_SIZE = 68 * 1024

const AT_THE_START: [kind: string, magic: string, at?: number][] = [
  ['gzip', '\x1f\x8b\x08'],
  ['compress', '\x1f\x9d\x90'],
  ['xz', '\xfd7zXZ\0'],
  ['lzma', '\x5d\0\0\x80\0'],
  ['lzma', '\x5d\0\0\0\x04'],
  ['zstd', '\x28\xb5\x2f\xfd'],
  ['zstd', '\x50\x2a\x4d\x18\x04\0\0\0'],
  ['bzip2', '1AY&SY', 4],
  ['lz4', '\x04\x22\x4d\x18'],
  ['lz4', '\x02\x21\x4c\x18'],
  ['lzip', 'LZIP\x01'],
  ['lzop', '\x89LZO\0'],
  ['zip', 'PK\x03\x04'],
  ['7z', '7z\xbc\xaf\x27\x1c'],
  ['RAR', 'Rar!\x1a\x07'],
  ['WIM', 'MSWIM\0\0\0'],
  ['qcow', 'QFI\xfb'],
  ['VMDK', 'KDMV'],
  ['VMDK', '# Disk DescriptorFile'],
  ['VHD', 'conectix'],
  ['VHDX', 'vhdxfile'],
  ['VDI', '\x7f\x10\xda\xbe', 64],
  ['Android sparse image', '\x3a\xff\x26\xed'],
  ['squashfs', 'hsqs'],
  ['squashfs', 'sqsh'],
  ['cramfs', 'Compressed ROMFS', 16],
  ['UBI', 'UBI#\x01'],
  ['EROFS', '\xe2\xe1\xf5\xe0', 1024],
  ['btrfs', '_BHRfS_M', 65_600],
  ['bcachefs', '\xc6\x85\x73\xf6', 4120],
  ['APFS', 'NXSB', 32],
  ['LUKS', 'LUKS\xba\xbe'],
  ['BitLocker', '-FVE-FS-', 3],
]

export function opaqueKind(head: Buffer): string | undefined {
  return AT_THE_START.find(([, magic, at = 0]) => head[at] === magic.charCodeAt(0) && has(head, at, magic))?.[0]
}

/**
 * These count at the start of any sector, which finds them as a file in an ISO image, under a BSD label and in LVM.
 * So each has a second test, which keeps chance and the programs that know these formats from matching.
 */
const IN_ANY_SECTOR: [kind: string, magic: string, confirm: (sector: Buffer) => boolean][] = [
  ['squashfs', 'hsqs', (sector) => sector.readUInt32LE(12) === 2 ** sector.readUInt16LE(22)],
  ['ZFS', '\x0c\xb1\xba\0\0\0\0\0', (sector) => sector.readBigUInt64LE(8) <= 5000n],
  ['ZFS', '\0\0\0\0\0\xba\xb1\x0c', (sector) => sector.readBigUInt64BE(8) <= 5000n],
  ['LUKS', 'LUKS\xba\xbe\0', (sector) => /^[\da-f]{8}-/.test(sector.toString('latin1', 168, 177))],
  ['GELI', 'GEOM::ELI\0\0\0\0\0\0\0', (sector) => sector.readUInt32LE(16) < 16],
  ['uzip', '#!/bin/sh\n#', (sector) => /^[VLZ]\d\.\d/.test(sector.toString('latin1', 11, 15)) && sector[131] === 0],
  ['EROFS', '\xe2\xe1\xf5\xe0', (sector) => sector.readUInt8(12) - 9 < 8 && sector.readUInt16LE(90) === 0],
  ['qcow', 'QFI\xfb\0\0\0', (sector) => sector.readUInt32BE(20) >= 9 && sector.readUInt32BE(20) <= 21],
]

// Indexed by a sector's first byte and its sixth, which rules out nearly all sectors at once.
const mayMatch = new Uint8Array(65_536)
for (const [, magic] of IN_ANY_SECTOR) {
  const sixths = magic.length > 5 ? [magic.charCodeAt(5)] : Array.from({ length: 256 }, (_, byte) => byte)
  for (const sixth of sixths) mayMatch[(magic.charCodeAt(0) << 8) | sixth] = 1
}

/** `from` is the start of a sector. */
export function findOpaque(window: Buffer, from: number, to: number, visit: (kind: string, at: number) => void): void {
  for (let at = from; at < to && at + 512 <= window.length; at += 512) {
    if (mayMatch[((window[at] as number) << 8) | (window[at + 5] as number)] === 0) continue
    for (const [kind, magic, confirm] of IN_ANY_SECTOR) {
      if (window[at] === magic.charCodeAt(0) && has(window, at, magic) && confirm(window.subarray(at))) visit(kind, at)
    }
  }
}
