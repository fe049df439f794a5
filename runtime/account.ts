import { ACCOUNT, HOME } from './names.ts'

/** Started by root, a program goes on as the hive's account: peer authentication needs it, and hosted servers must not get root. */
export function leaveRoot(): void {
  if (process.getuid?.() !== 0) return
  const { initgroups } = process as unknown as { initgroups(user: string, group: string): void }
  initgroups(ACCOUNT, ACCOUNT)
  process.setgid?.(ACCOUNT)
  process.setuid?.(ACCOUNT)
  process.chdir('/')
  Object.assign(process.env, { HOME, USER: ACCOUNT, LOGNAME: ACCOUNT })
}
