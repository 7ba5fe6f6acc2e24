# Deep colours on warm white.
palette:
  paper: "#fbfaf7"
  ink: "#262b33"
  faint: "#676f7c"
  rule: "#c6c9cf"
  band: "#dce7f8"
  blue: "#1b5fc4"
  green: "#22772f"
  amber: "#946000"
  red: "#c3222e"
  violet: "#7a42bd"
  teal: "#08737d"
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
