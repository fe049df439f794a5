import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { deviceFromSysfs } from '../../../../provision/seed/media/linux.ts'

const sysfs = mkdtempSync(join(tmpdir(), 'sysfs-'))
afterAll(() => rmSync(sysfs, { recursive: true }))

test.each([
  ['ata1/block/sda', { removable: 0, 'device/model': 'SSD  ' }, { model: 'SSD', removable: false }],
  [
    'usb2/2-1/block/sdb',
    { removable: 0, 'device/vendor': 'A ', 'device/model': 'B' },
    { model: 'A B', removable: true },
  ],
  ['mmc0/block/mmcblk0', { 'device/type': 'SD', 'device/name': 'SC16G' }, { model: 'SC16G', removable: true }],
  ['mmc1/block/mmcblk1', { 'device/type': 'MMC', size: 8 }, { size: 4096, removable: false }],
  [
    'usb3/block/sdc/sdc3',
    { partition: 3, '../queue/logical_block_size': 4096 },
    { isPartition: true, sectorSize: 4096 },
  ],
])('the disk at %s', (folder, files, expected) => {
  for (const [name, value] of Object.entries(files)) {
    mkdirSync(dirname(join(sysfs, folder, name)), { recursive: true })
    writeFileSync(join(sysfs, folder, name), `${value}\n`)
  }
  expect(deviceFromSysfs('/dev/x', join(sysfs, folder))).toMatchObject(expected)
})
