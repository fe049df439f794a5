// A stick's clock may be years off, and may be set at any moment. Its uptime is always right, so a report carries that
// too, and goes to mother with its age.
import { statSync } from 'node:fs'
import { uptime } from 'node:os'
import { readText } from '../shared/files.ts'

/** Room that a report must leave for its age. */
export const AGE_BYTES = 32

/** FreeBSD writes that file once at each boot. */
const bootId = (): string =>
  readText('/proc/sys/kernel/random/boot_id')?.trim() ??
  `${statSync('/var/run/dmesg.boot', { throwIfNoEntry: false })?.mtimeMs}`

/** The fields for a report that has no time of its own. */
export function timeStamp(): { finished_at: string; colibri_stamp: { boot: string; uptime: number } } {
  return { finished_at: new Date().toISOString(), colibri_stamp: { boot: bootId(), uptime: uptime() } }
}

/** Adds the age, in seconds, to those of the reports that this node stamped. */
export function withAges(reports: string[], now = timeStamp()): string[] {
  const { boot, uptime } = now.colibri_stamp
  return reports.map((report) => {
    const { finished_at, colibri_stamp: then } = JSON.parse(report)
    const byClock = (Date.parse(now.finished_at) - Date.parse(finished_at)) / 1000
    // A report from an earlier boot is older than this one, whatever a clock says that has started anew.
    const age = then?.boot === boot && then.uptime <= uptime ? uptime - then.uptime : Math.max(uptime, byClock)
    return then && age < 1e10 ? `${report.slice(0, -1)},"colibri_age":${age.toFixed(2)}}` : report
  })
}
