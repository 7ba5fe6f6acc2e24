# Soft colours on slate.
palette:
  paper: "#171a21"
  ink: "#d5dae3"
  faint: "#8790a2"
  rule: "#3c4454"
  band: "#2b3447"
  # Named after ANSI colours, so the output of commands uses them too.
  blue: "#74aef7"
  green: "#8fcf82"
  yellow: "#e8bd68"
  red: "#f47b83"
  magenta: "#c59cf0"
  cyan: "#62cbc9"
  white: "#d5dae3"
  black: "#8790a2"
styles:
  text: { fg: ink, bg: paper }
  muted: { fg: faint }
  border: { fg: rule }
  focus: { fg: blue, mods: [bold] }
  selection: { bg: band }
  header: { mods: [bold] }
  key: { fg: blue, mods: [bold] }
  ok: { fg: green }
  running: { fg: blue }
  held: { fg: magenta }
  warning: { fg: yellow }
  error: { fg: red, mods: [bold] }
  disabled: { fg: faint }
  match: { fg: paper, bg: yellow }
  boundary: { fg: blue }
  link: { fg: cyan, mods: [underline] }
prefixes: [cyan, yellow, magenta, green, blue]
