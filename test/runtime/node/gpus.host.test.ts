// From a machine to its tier, through the real probe and the real trigger. The machines' files and programs are stand-ins.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { quote } from '../../../runtime/shared/text.ts'
import { startHost } from '../../support/host.ts'

let host
beforeAll(async () => {
  host = await startHost('mother')
  await host.sh('rm -f /usr/bin/lspci /usr/bin/nvidia-smi')
})
afterAll(() => host.stop())

const GB = 2 ** 30

// Each part of a machine is a script that puts it in place.
const file = (path, text) => `mkdir -p "$(dirname ${path})"; printf '%s\\n' ${quote(`${text}`)} >${path}`
const program = (path, text, code = 0) =>
  `${file(path, `#!/bin/sh\necho ${quote(text)}; exit ${code}`)}; chmod 755 ${path}`
const nvidiaSmi = (text, code = 0) => program('/opt/bin/nvidia-smi', text, code)
const ram = (size) => file('/opt/meminfo', `MemTotal: ${size * 2 ** 20} kB`)
const chip = (driver) => `mkdir -p /sys/bus/platform/drivers/${driver}/17000000.gpu`
const freebsd = (...devices) => `touch /bin/freebsd-version; ${program('/opt/bin/pciconf', devices.join('\n'))}`

function pci(address, classCode, ids, { driver = '', window = 0.25, ...files } = {}) {
  const folder = `/sys/bus/pci/devices/${address}`
  const [vendor, device] = ids.split(':').map((id) => `0x${id}`)
  const hex = (number) => `0x${number.toString(16).padStart(16, '0')}`
  const resource = `${hex(0)} ${hex(0)} ${hex(0)}\n${hex(512 * GB)} ${hex((512 + window) * GB - 1)} ${hex(0x14220c)}`
  const all = Object.entries({ class: `0x${classCode}`, vendor, device, resource, ...files })
  const link = driver ? `ln -s ../../drivers/${driver} ${folder}/driver` : ':'
  return [...all.map(([name, text]) => file(`${folder}/${name}`, text)), link].join('\n')
}

const amdgpu = (vram, gtt = 4) => ({ driver: 'amdgpu', mem_info_vram_total: vram * GB, mem_info_gtt_total: gtt * GB })
const adapter = (ids) => pci('0000:00:03.0', '030000', ids)
const card = (ids, more = {}) => pci('0000:03:00.0', '030000', ids, more)
const RADEON = card('1002:744c', amdgpu(24))
const GEFORCE = card('10de:2504', { driver: 'nvidia' })
const INTEL = pci('0000:00:02.0', '030000', '8086:3e92', { driver: 'i915' })
const BEHIND_VMD = pci('10000:e1:00.0', '010802', '144d:a80a', { driver: 'nvme' })

/** It has 8 GB of RAM, unless a part says otherwise. */
async function onMachine(parts, command) {
  const script = `umask 022; for folder in /sys/bus /opt/bin; do mkdir -p $folder; mount -t tmpfs none $folder; done
    trap 'rm -f /bin/freebsd-version /usr/lib/wsl/lib/nvidia-smi' EXIT
    mkdir /sys/bus/cpu; ${ram(8)}
    ${parts.join('\n')}
    mount --bind /opt/meminfo /proc/meminfo
    PATH=/opt/bin:$PATH colibri-mcp ${command}`
  return JSON.parse(await host.sh(`unshare -m sh -ec ${quote(script)}`))
}

const summary = ({ has_gpu, gpu_vendor, vram_gb, inference_tier }) =>
  `${has_gpu} ${gpu_vendor} ${vram_gb} ${inference_tier}`
const NO_GPU = 'false null null none'

test.each([
  ['a Radeon, and an SSD behind Intel VMD', [INTEL, RADEON, BEHIND_VMD], 'true amd 24 gpu'],
  ['a Radeon in a PCI domain of its own', [pci('c3d1:00:00.0', '038000', '1002:7461', amdgpu(28))], 'true amd 28 gpu'],
  [
    'an Instinct and a BMC',
    [adapter('1a03:2000'), pci('0000:05:00.0', '120000', '1002:74a1', amdgpu(192))],
    'true amd 192 gpu',
  ],
  ['a small Radeon', [card('1002:699f', amdgpu(4, 16))], 'true amd 4 none'],
  ["EC2's console", [adapter('1d0f:1111')], NO_GPU],
  [
    'the consoles of QEMU, Hyper-V, Huawei and old ATI',
    ['1234:1111', '1414:5353', '19e5:1711', '1002:515e', '1002:4752'].map((ids, slot) =>
      pci(`0000:0${slot}:00.0`, '030000', ids),
    ),
    NO_GPU,
  ],
  [
    'NPUs, an NVSwitch and the sound of a card',
    [
      pci('0000:00:0b.0', '120000', '8086:7d1d'),
      pci('0000:c4:00.1', '118000', '1022:1502'),
      pci('0000:07:00.0', '068000', '10de:22a3'),
      pci('0000:03:00.1', '040300', '1002:ab30'),
    ],
    NO_GPU,
  ],
  ['a card that a virtual machine has', [card('10de:2504', { driver: 'vfio-pci' })], NO_GPU],
  ['no PCI bus, and much RAM', [ram(16)], 'false null null cpu'],
  ['no /sys', ['rmdir /sys/bus/cpu'], 'null null null unknown'],
  ['a GeForce', [INTEL, GEFORCE, nvidiaSmi('NVIDIA GeForce RTX 3060, 12288')], 'true nvidia 12 gpu'],
  [
    'a GeForce without a driver',
    [card('10de:2504', { window: 16 }), nvidiaSmi('NVIDIA-SMI has failed', 9)],
    'true nvidia null unknown',
  ],
  [
    'a GPU that only nvidia-smi sees',
    [
      pci('b3a1:00:00.0', '030200', '1414:008e'),
      program('/usr/lib/wsl/lib/nvidia-smi', 'NVIDIA GeForce RTX 4090, 24564'),
    ],
    'true nvidia 24 gpu',
  ],
  [
    'a lost card and a good one',
    [GEFORCE, nvidiaSmi('[GPU is lost], [GPU is lost]\nTesla T4, 15360', 15)],
    'true nvidia 15 gpu',
  ],
  [
    'a card whose memory nvidia-smi cannot tell',
    [ram(64), nvidiaSmi('NVIDIA A100-SXM4-80GB, [Insufficient Permissions]\nNVIDIA GeForce GTX 1050, [N/A]')],
    'true nvidia null cpu',
  ],
  [
    'a GB10',
    [ram(120), pci('000f:01:00.0', '030000', '10de:2e12'), nvidiaSmi('NVIDIA GB10, [N/A]')],
    'true nvidia 120 gpu',
  ],
  ['a Jetson Orin', [chip('gk20a'), nvidiaSmi('Orin (nvgpu), [N/A]')], 'true nvidia 8 gpu'],
  ['a small Jetson without nvidia-smi', [ram(4), chip('gk20a')], 'true nvidia 4 none'],
  ["Apple's chip", [ram(32), chip('asahi')], 'true apple 32 gpu'],
  ['a Strix Halo', [ram(124), card('1002:1586', amdgpu(0.5, 62))], 'true amd 62 gpu'],
  ['a Strix Halo that was given most of the RAM', [ram(31), card('1002:1586', amdgpu(96, 15.5))], 'true amd 96 gpu'],
  ["a desktop Ryzen's own GPU", [ram(64), card('1002:164e', amdgpu(0.5, 32))], 'true amd 0.5 cpu'],
  ["Intel's own GPU", [INTEL], 'true intel null none'],
  [
    'an Arc whose driver tells its memory',
    [INTEL, card('8086:e20b', { driver: 'xe', 'tile0/physical_vram_size_bytes': 12 * GB })],
    'true intel 12 gpu',
  ],
  ['an Arc with a big PCI window', [INTEL, card('8086:56a1', { driver: 'i915', window: 8 })], 'true intel null gpu'],
  ['an Arc with a small one', [INTEL, card('8086:56a1', { driver: 'i915' })], 'true intel null unknown'],
  [
    'FreeBSD, a console and a card for bhyve',
    [
      freebsd(
        'vgapci0@pci0:0:3:0:\tclass=0x030000 rev=0x00 hdr=0x00 vendor=0x1d0f device=0x1111 subvendor=0x10de subdevice=0x0000',
        'ppt0@pci0:1:0:0:\tclass=0x030000 rev=0xa1 hdr=0x00 vendor=0x10de device=0x2504 subvendor=0x1462 subdevice=0x397d',
        'vgapci1@pci0:2:0:0:\tclass=0x030000 card=0x31fb103c chip=0x515e1002 rev=0x02 hdr=0x00',
      ),
    ],
    NO_GPU,
  ],
  [
    'FreeBSD 12 and an Instinct',
    [freebsd('none3@pci1:5:0:0:\tclass=0x120000 card=0x74a11002 chip=0x74a11002 rev=0x00 hdr=0x00')],
    'true amd null unknown',
  ],
])('a machine with %s', async (_, parts, expected) => {
  expect(summary((await onMachine(parts, 'register')).capabilities)).toBe(expected)
})

test('lspci only gives the name', async () => {
  const line = '03:00.0 "VGA compatible controller" "Advanced Micro Devices, Inc. [AMD/ATI]" "Navi 31" -rc8 -p00 "" ""'
  const { hw_profile } = await onMachine([RADEON, program('/opt/bin/lspci', line)], 'probe')
  expect(hw_profile.colibri.gpus).toEqual([{ vendor: 'AMD', model: 'Navi 31', vram_gb: 24 }])
})

const ATI = 'Advanced Micro Devices, Inc. [AMD/ATI]'

test.each([
  [{ vendor: 'NVIDIA Corporation', model: 'NVIDIA GeForce RTX 3060', vram_gb: 12 }, 'true nvidia 12 gpu'],
  [{ vendor: ATI, model: 'Navi 31 [Radeon RX 7900 XT/7900 XTX]', vram_gb: 23.98 }, 'true amd 24 gpu'],
  [{ vendor: ATI, model: 'Navi 31 [Radeon RX 7900 XT/7900 XTX]', vram_gb: null }, 'true amd null unknown'],
  [{ vendor: 'Intel Corporation', model: 'UHD Graphics 630', vram_gb: null }, 'true intel null none'],
  [{ vendor: 'Amazon.com, Inc.', model: 'Device 1111', vram_gb: null }, NO_GPU],
  [{ vendor: 'Huawei Technologies Co., Ltd.', model: 'Hi171x Series', vram_gb: null }, NO_GPU],
  [{ vendor: 'Microsoft Corporation', model: 'Basic Render Driver', vram_gb: null }, NO_GPU],
  [{ vendor: ATI, model: 'ES1000', vram_gb: null }, NO_GPU],
  [{ vendor: null, model: null, vram_gb: null }, 'null null null unknown'],
  [{ vendor: 'Silicon Motion, Inc.', vram_mb: 16 }, NO_GPU],
  [{ vendor: 'VMware', vram_gb: 8 }, NO_GPU],
  [{ vendor: 'Tenstorrent', vram_gb: 24 }, 'true tenstorrent 24 gpu'],
  [{ vendor: '0x10de' }, 'true nvidia null unknown'],
  ['RTX 4090', 'true nvidia null unknown'],
])('the GPU %j, from release 0.1.0 or another probe', async (gpu, expected) => {
  const profile = JSON.stringify({ colibri: { version: '0.1.0', ram_gb: 8, gpus: [gpu] } })
  expect(summary(JSON.parse(await host.sql(`SELECT colibri_capabilities('${profile}')`)))).toBe(expected)
})
