# Bright colours on black, and nothing dimmed.
palette:
  paper: "#000000"
  ink: "#ffffff"
  # Named after ANSI colours, so the output of commands uses them too.
  blue: "#87afff"
  black: "#b2b2b2"
  yellow: "#ffff00"
  cyan: "#00ffff"
  green: "#00ff5f"
  red: "#ff8787"
  magenta: "#ffafff"
styles:
  text: { fg: ink, bg: paper }
  muted: { fg: "#d0d0d0" }
  border: { fg: ink }
  focus: { fg: yellow, mods: [bold] }
  selection: { fg: ink, mods: [bold, reverse] }
  header: { mods: [bold] }
  key: { fg: yellow, mods: [bold] }
  ok: { fg: green, mods: [bold] }
  running: { fg: cyan, mods: [bold] }
  held: { fg: magenta }
  warning: { fg: yellow, mods: [bold] }
  error: { fg: red, mods: [bold] }
  disabled: { fg: "#b2b2b2", mods: [italic] }
  match: { fg: paper, bg: yellow, mods: [bold] }
  boundary: { fg: cyan }
  link: { fg: cyan, mods: [underline] }
prefixes: [cyan, yellow, magenta, green]
