import { expect, test } from 'vitest'
import { isInMemory, parseMounts } from '../../../runtime/shared/mounts.ts'

test('a space in the name of a folder is read back', () => {
  expect(parseMounts('/dev/sdb3 /media/my\\040stick vfat rw 0 0')).toMatchObject([
    { device: '/dev/sdb3', folder: '/media/my stick', type: 'vfat' },
  ])
})

const overlay = (upper) => `tmpfs /run tmpfs rw\noverlay / overlay rw,lowerdir=/lower,upperdir=${upper},workdir=/work`

test.each([
  ['a disk', '/dev/sda2 / ext4 rw\ntmpfs /va tmpfs rw', false],
  ['a RAID', '/dev/md0 / ext4 rw', false],
  ['/var in tmpfs', '/dev/sda2 / ext4 rw\ntmpfs /var tmpfs rw', true],
  ['a disk on top of that', '/dev/sda2 / ext4 rw\ntmpfs /var tmpfs rw\n/dev/sdb1 /var ext4 rw', false],
  ['zram', '/dev/sda2 / ext4 rw\n/dev/zram0 /var ext4 rw', true],
  ["Debian's live system", overlay('/run/live/overlay/rw'), true],
  [
    'the same with persistence',
    `${overlay('/run/live/persistence/sdb2/rw')}\n/dev/sdb2 /run/live/persistence/sdb2 ext4 rw`,
    false,
  ],
  ["dracut's live system", '/dev/mapper/live-rw / ext4 rw', true],
  ['a container', overlay('/var/lib/docker/overlay2/3f9c/diff'), false],
  ["FreeBSD's varmfs", '/dev/da0s2a\t/\tufs\tro\t1 1\n/dev/md0\t\t/var\tufs\trw\t0 0', true],
  ["FreeBSD's unionfs", '/dev/da0s2a / ufs ro\ntmpfs /tmp tmpfs rw\n<above>:/tmp /var unionfs rw', true],
  ['a chroot without /proc', '', false],
])('%s', (_, mounts, expected) => {
  expect(isInMemory('/var/db/no-such-folder', parseMounts(mounts))).toBe(expected)
})
