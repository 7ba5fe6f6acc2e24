# Soft colours on slate.
palette:
  paper: "#171a21"
  ink: "#d5dae3"
  faint: "#8790a2"
  rule: "#3c4454"
  band: "#2b3447"
  blue: "#74aef7"
  green: "#8fcf82"
  amber: "#e8bd68"
  red: "#f47b83"
  violet: "#c59cf0"
  teal: "#62cbc9"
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
  held: { fg: violet }
  warning: { fg: amber }
  error: { fg: red, mods: [bold] }
  disabled: { fg: faint }
  match: { fg: paper, bg: amber }
  boundary: { fg: blue }
  link: { fg: teal, mods: [underline] }
prefixes: [teal, amber, violet, green, blue]
