// Virtual machines with Debian 13 and real systemd. qemu emulates them on a throwaway host, which has only loopback.
import { expect } from 'vitest'
import { startHost } from '../support/host.ts'
import { debianTree } from '../support/images.ts'

const SERVERS = 'openssh-server postgresql'
const QEMU_IMAGE = { name: 'qemu', parent: 'bare', packages: 'qemu-system-x86', download: SERVERS }
export const GUEST_PACKAGES =
  'nodejs npm openssh-client mtools systemd-sysv libpam-systemd dbus udev linux-image-amd64 initramfs-tools live-boot'

/** A fixed address, and the way in for the test: each connection to port 23 runs one script as root. */
const GUEST_FILES = {
  'etc/systemd/network/wired.network': '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n',
  'etc/systemd/system/script.socket': '[Socket]\nListenStream=23\nAccept=yes\n[Install]\nWantedBy=sockets.target\n',
  'etc/systemd/system/script@.service':
    '[Service]\nUser=root\nStandardInput=socket\nKillMode=process\nExecStart=-/bin/bash /root/run-script\n',
  'root/run-script': `cd; said=$(mktemp)
    bash -eo pipefail -c "$(cat)" </dev/null 2>$said && printf '\\nexit 0' || { code=$?; cat $said; echo "exit $code"; }`,
  'etc/resolv.conf': '',
}

/** Emulation is tens of times slower than the machine, which may be busy too. */
export const LIMIT_MS = 1_800_000
export const eventually = (look) => expect.poll(look, { timeout: LIMIT_MS / 3, interval: 3000 })

export async function startQemuHost() {
  const tree = debianTree(GUEST_PACKAGES)
  const host = await startHost(QEMU_IMAGE, { name: 'qemu', services: false, system: 'debian13' })
  let lastPort = 2300

  /**
   * Writes /root/NAME.img: a bare system, which `prepare` changes in the folder $root, and an empty seed partition.
   * A `live` one boots as Debian's live systems do, with every change in memory.
   */
  async function makeDisk(name, prepare, { live = false } = {}) {
    const root = `/root/${name}`
    await host.sh(`cp -a ${tree} ${root}`)
    const files = { ...GUEST_FILES, 'etc/hostname': `${name}\n`, 'etc/hosts': `127.0.0.1 localhost ${name}\n` }
    for (const [path, text] of Object.entries(files)) await host.write(`${root}/${path}`, text)
    await host.sh(`root=${root}
      systemctl() { chroot $root systemctl --root=/ "$@"; }
      systemctl enable systemd-networkd.service script.socket
      # These would only take time from the one slow processor.
      systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service getty.target
      ${prepare}
      ${live ? 'mv $root $root.dir && mkdir -p $root/live && mv $root.dir $root/live/filesystem.dir' : ''}
      truncate -s 3G $root.img
      printf 'start=1M, size=64M, type=c\\nstart=65M, type=83\\n' | sfdisk -q $root.img
      mke2fs -q -t ext4 -L root -d $root -E offset=$((65 << 20)) $root.img $((3072 - 65))M
      rm -r $root`)
  }

  /** Boots /root/NAME.img, which `devices` know as the drive `disk`. qemu loads the kernel, so there is no boot loader. */
  async function boot(name, devices, { forwards = '', live = false } = {}) {
    const port = ++lastPort
    await host.sh(`qemu-system-x86_64 -accel tcg -smp 1 -m 1G -nodefaults -display none -daemonize \
      -kernel ${tree}/vmlinuz -initrd ${tree}/initrd.img -append '${live ? 'boot=live' : 'root=LABEL=root rw'} console=ttyS0 mitigations=off' \
      -drive if=none,id=disk,format=raw,file=/root/${name}.img ${devices} -device virtio-rng \
      -nic user,model=virtio,ipv6=off,hostfwd=tcp:127.0.0.1:${port}-:23${forwards} \
      -serial file:/root/${name}.log -monitor unix:/root/${name}.monitor,server,nowait >/root/${name}.qemu 2>&1 ||
      { cat /root/${name}.qemu; exit 1; }`)

    /** Resolves with stdout, and throws if any command of the script fails. */
    async function sh(script, seconds = LIMIT_MS / 1000) {
      const { stdout } = await host.run(`socat -t ${seconds} - TCP:127.0.0.1:${port}`, script)
      if (stdout.endsWith('\nexit 0')) return stdout.slice(0, -'exit 0'.length).trim()
      throw new Error(`On ${name}: ${script}\n${stdout || (await host.sh(`tail -40 /root/${name}.log`))}`)
    }
    let lastBoot = ''
    async function booted() {
      const bootId = () => sh('cat /proc/sys/kernel/random/boot_id', 20)
      await eventually(bootId).not.toBe(lastBoot)
      lastBoot = await bootId()
      await sh('systemctl is-system-running --wait || :')
    }
    const monitor = (commands) => host.sh(`socat -t 5 - UNIX:/root/${name}.monitor`, `${commands}\n`)
    await booted()
    return {
      sh,
      reboot: () =>
        sh('systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot').then(booted),
      /** What the guest has not written to its disk is lost. It then boots again. */
      cutPower: () => monitor('system_reset').then(booted),
      /** Plugs in an image file as a USB stick. */
      plugIn: (file) =>
        monitor(`drive_add 0 if=none,id=plugged,format=raw,file=${file}\ndevice_add usb-storage,drive=plugged`),
    }
  }
  return { ...host, makeDisk, boot }
}

/** For `makeDisk`: apt finds the servers in its cache, as it would on a mirror. */
export const CACHE_SERVERS = `
  eval "$(apt-config shell lists Dir::State::Lists/d archives Dir::Cache::Archives/d)"
  cp -a $lists. $root/var/lib/apt/lists
  chroot $root apt-get install -qq --print-uris --no-install-recommends ${SERVERS} |
    while read -r _ file _; do cp $archives$file $root/var/cache/apt/archives; done`
