# The terminal's own sixteen colours and background, so it suits whatever the terminal is set to.
styles:
  text: {}
  muted: { mods: [dim] }
  border: { mods: [dim] }
  focus: { fg: cyan, mods: [bold] }
  selection: { fg: cyan, mods: [reverse] }
  header: { mods: [bold] }
  key: { fg: cyan, mods: [bold] }
  ok: { fg: green }
  running: { fg: cyan }
  held: { fg: magenta }
  warning: { fg: yellow }
  error: { fg: red, mods: [bold] }
  disabled: { mods: [dim] }
  match: { fg: yellow, mods: [reverse] }
  boundary: { fg: cyan }
  link: { fg: cyan, mods: [underline] }
prefixes: [cyan, yellow, magenta, green, bright-blue]
