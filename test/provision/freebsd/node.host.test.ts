// FreeBSD itself does not boot in these tests. See test/support/freebsd for what stands in for it.
import { expect, onTestFinished, test } from 'vitest'
import { joinHive, standIn, startHive } from '../../support/hive.ts'

const PRINTOUTS = {
  pciconf: `hostb0@pci0:0:0:0:\tclass=0x060000 rev=0x07 hdr=0x00 vendor=0x8086 device=0x3ec2
    vendor     = 'Intel Corporation'
vgapci0@pci0:0:2:0:\tclass=0x030000 rev=0x00 hdr=0x00 vendor=0x8086 device=0x3e92 subvendor=0x1028 subdevice=0x085a
vgapci1@pci0:1:0:0:\tclass=0x030000 rev=0xa1 hdr=0x00 vendor=0x10de device=0x2504 subvendor=0x1462 subdevice=0x397d
    vendor     = 'NVIDIA Corporation'
    device     = 'GA106 [GeForce RTX 3060]'`,
  'nvidia-smi': 'NVIDIA GeForce RTX 3060, 12288',
  geom: `Geom name: da0\nProviders:\n1. Name: da0\n   Mediasize: 34359738368 (32G)\n   descr: USB Flash Disk\n
Geom name: cd0\nProviders:\n1. Name: cd0\n   Mediasize: 0 (0B)\n   descr: (null)`,
  kenv: 'smbios.system.uuid="03000200-0400-0500-0006-000700080009"',
  ifconfig: `em0: flags=8843<UP> metric 0 mtu 1500\n\tether 00:1b:21:00:00:0a
bridge0: flags=8843<UP> metric 0 mtu 1500\n\tether 58:9c:fc:00:00:01\n\tgroups: bridge`,
}

test('a FreeBSD stick joins, and registers from rc.d and from cron', async () => {
  const hive = await startHive()
  onTestFinished(hive.stop)
  const node = await hive.blankNode('clawdie-live', 'freebsd')
  await node.sh('rm -f /usr/sbin/ifconfig')
  for (const [program, text] of Object.entries(PRINTOUTS)) await standIn(node, program, `cat <<'END'\n${text}\nEND`)
  const lastSeen = () => hive.mother.sql('SELECT max(last_seen) FROM hive_nodes')

  expect((await joinHive(node)).code).toBe(0)
  expect(await node.sh('sysrc -n colibri_node_enable')).toBe('YES')
  expect(await node.sh('service colibri_node start')).toContain('this host has no key')
  await expect.poll(() => node.read('/var/log/daemon.log'), { timeout: 60_000 }).toContain('this host has no key')

  expect(await joinHive(node, '--seed /root/seed')).toMatchObject({ code: 0, changed: 3 })
  const facts = JSON.parse(await hive.mother.sql("SELECT hw_profile -> 'colibri' FROM hive_nodes"))
  expect(facts.disks).toEqual([{ name: 'da0', model: 'USB Flash Disk', size_gb: 32 }])
  expect(facts.gpus).toEqual([
    { vendor: 'NVIDIA', model: 'NVIDIA GeForce RTX 3060', vram_gb: 12 },
    { vendor: 'Intel', model: null, vram_gb: null },
  ])
  const joined = await lastSeen()
  await node.sh('service colibri_node start')
  await expect.poll(lastSeen, { timeout: 60_000, interval: 500 }).not.toBe(joined)

  // The same stick in a computer with the same placeholder for a UUID. --spread would only make this wait.
  await node.sh("sed -i 's/00:0a/00:0b/' /usr/local/bin/ifconfig")
  const crontab = await node.read('/usr/local/etc/cron.d/colibri-node')
  const [, path, job] = /^(PATH=.*)\n\*\/5 \* \* \* \* root (.*)\n$/m.exec(crontab)
  await node.sh(`env -i ${path} sh -c '${job.replace(' --spread', '')}'`)
  expect(await hive.mother.sql("SELECT capabilities ->> 'inference_tier' FROM hive_nodes")).toBe('gpu\ngpu')
})
