// The image guard on the Debian system that the boot test starts, with its kernel, its modules and its initrd.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../support/host.ts'
import { debianTree } from '../support/images.ts'

import { GUEST_PACKAGES } from './boot-machines.ts'

let host
beforeAll(async () => {
  const tree = debianTree(GUEST_PACKAGES)
  host = await startHost('bare')
  await host.sh(`cp -a ${tree} /root/os`)
})
afterAll(() => host?.stop())

const guard = async (path) => JSON.parse((await host.run(`colibri-bridge image ${path} --json`)).stdout)

test('with a key put in its initrd by update-initramfs, that is all that the guard reports', async () => {
  const fingerprint = await host.sh(`cd /root; ssh-keygen -qt ed25519 -N '' -f os/key
    printf '#!/bin/sh\\n[ "$1" = prereqs ] || cp /key "$DESTDIR/etc/host_key"\\n' >os/etc/initramfs-tools/hooks/key
    chmod +x os/etc/initramfs-tools/hooks/key; chroot os update-initramfs -u >&2; rm os/key
    truncate -s 3G os.img; printf 'start=1M, size=64M, type=c\\nstart=65M, type=83\\n' | sfdisk -q os.img
    mke2fs -q -t ext4 -d os -E offset=$((65 << 20)) os.img $((3072 - 65))M
    ssh-keygen -lf os/key.pub | cut -d' ' -f2`)
  const [tree, image] = await Promise.all([guard('/root/os/boot'), guard('/root/os.img')])
  expect(tree).toMatchObject({
    unseen: [],
    findings: [{ path: expect.stringContaining('initrd.img'), fingerprint }],
  })
  expect(image).toMatchObject({ ok: false, unseen: [], findings: [{ partition: 2, fingerprint }] })
  expect([image.findings[0].within[0], image.findings[0].within.at(-1)]).toEqual([
    expect.stringContaining('/boot/initrd.img'),
    'etc/host_key',
  ])
})
