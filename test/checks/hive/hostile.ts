// What a node might send to steer a terminal, a browser or a spreadsheet.
export const ESCAPES = '\u001b]0;title\u0007\u001b[2J\u009b31m\u202e\r\nx'
export const MARKUP = '</script><img src=x onerror="document.title=1"><!--<script>{{script}}$&'
export const FORMULA = '=HYPERLINK("http://example.invalid","x")'
/** Any of those, still raw. Newlines are the output's own. */
export const RAW_CONTROL = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u
