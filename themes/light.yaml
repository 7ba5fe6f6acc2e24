# Deep colours on warm white.
palette:
  paper: "#fbfaf7"
  ink: "#262b33"
  faint: "#676f7c"
  rule: "#c6c9cf"
  band: "#dce7f8"
  # Named after ANSI colours, so the output of commands uses them too.
  blue: "#1b5fc4"
  green: "#22772f"
  yellow: "#946000"
  red: "#c3222e"
  magenta: "#7a42bd"
  cyan: "#08737d"
  white: "#676f7c"
  black: "#262b33"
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
