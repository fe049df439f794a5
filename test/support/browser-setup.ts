import { imageOf } from './inside-pool.ts'

/** Chromium is fetched while the other tests run. The browser's own test meets any failure. */
export function setup() {
  imageOf('browser').catch(() => {})
}
