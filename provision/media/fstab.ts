/** The mounts of one type, from text in the format of fstab(5). */
export function mountsOfType(text: string, type: RegExp): { device: string; folder: string }[] {
  return text.split('\n').flatMap((line) => {
    const [device = '', folder = '', kind = ''] = line.split(/[ \t]+/).map(unescapeOctal)
    return type.test(kind) ? [{ device, folder }] : []
  })
}

function unescapeOctal(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)))
}
