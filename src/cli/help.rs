//! The commands, grouped by what they are for: in `--help`, and in the reference page.

use std::fmt::Write;

use clap::Command;

/// Every command that is not hidden, the daily ones first.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Run a project", &["up", "ci", "down", "attach", "stop", "ls"]),
    ("See what it does", &["status", "logs", "why", "wait", "env", "snapshot"]),
    ("Steer it", &["trigger", "restart", "exec", "press", "cancel", "enable", "disable", "args"]),
    ("Write a Tiltfile", &["init", "check", "plan", "demo"]),
    (
        "Set up your tools",
        &["doctor", "completion", "lsp", "mcp", "docker", "docker-prune", "version", "help"],
    ),
    (
        "Script Tilt's API objects",
        &[
            "get",
            "describe",
            "apply",
            "create",
            "patch",
            "edit",
            "delete",
            "api-resources",
            "dump",
            "alpha",
        ],
    ),
];
const NAME_COLUMNS: usize = 15;

/// clap lists all commands under one heading, so the list is written into its template.
pub fn grouped(cli: Command) -> Command {
    let (heading, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let (name, summary) = (command.get_name(), summary(command));
            let _ = writeln!(template, "  {literal}{name:NAME_COLUMNS$}{literal:#}{summary}");
        }
    }
    cli.help_template(format!("{template}\n{heading}Options:{heading:#}\n{{options}}"))
}

/// The first sentence of its help.
fn summary(command: &Command) -> String {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    about.split(". ").next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use clap::Arg;
    use itertools::Itertools;

    use super::*;
    use crate::cli::Cli;

    fn shown(command: &Command) -> impl Iterator<Item = &Command> {
        command.get_subcommands().filter(|it| !it.is_hide_set())
    }

    #[test]
    fn every_command_is_in_one_group() {
        let (cli, grouped) = (Cli::in_full(), GROUPS.iter().flat_map(|(_, names)| *names).copied());
        assert_eq!(
            grouped.sorted().collect_vec(),
            shown(&cli).map(Command::get_name).sorted().collect_vec()
        );
    }

    #[test]
    fn the_reference_page_is_current() {
        let cli = Cli::in_full();
        let mut page =
            "# Command reference\n\nEvery command and flag, as `kilter help COMMAND` prints them. \
            [Commands](cli.md) shows how they work together.\n\n\
            <!-- A test writes this page from the definitions in src/cli. -->\n\n\
            Every command takes these flags:\n"
                .to_owned();
        page += &table(cli.get_arguments().filter(|arg| arg.is_global_set()));
        for (title, names) in GROUPS {
            page += &format!("\n## {title}\n");
            let commands = names.iter().filter_map(|name| cli.find_subcommand(name));
            page.extend(commands.map(|command| section("kilter", command)));
        }
        crate::support::generated::assert_current("docs/commands.md", &page);
    }

    fn section(parent: &str, command: &Command) -> String {
        if command.get_name() == "help" {
            return String::new();
        }
        let name = format!("{parent} {}", command.get_name());
        let about = command.get_long_about().or(command.get_about()).expect(&name).to_string();
        let own =
            command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help");
        let below = shown(command).map(|below| section(&name, below)).join("");
        format!("\n### `{name}`\n\n{}\n{}{below}", sentence(&about), table(own))
    }

    fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
        let row = |arg: &Arg| {
            let short = arg.get_short().filter(|_| arg.get_long().is_some());
            let short = short.map(|letter| format!("-{letter}, ")).unwrap_or_default();
            let help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string);
            let mut help = sentence(&help.unwrap_or_else(|| panic!("{arg} has no help")));
            let values = arg.get_possible_values();
            if arg.get_action().takes_values() && !values.is_empty() {
                help += &format!(
                    " One of {}.",
                    values.iter().map(|it| format!("`{}`", it.get_name())).join(", ")
                );
            }
            help.extend(
                arg.get_env().map(|name| format!(" It defaults to `${}`.", name.display())),
            );
            let cells = [format!("`{short}{arg}`"), help]
                .map(|it| it.replace('|', "\\|").replace('\n', " "));
            format!("| {} |\n", cells.join(" | "))
        };
        match args.filter(|arg| !arg.is_hide_set()).map(row).join("") {
            rows if rows.is_empty() => rows,
            rows => format!("\n| argument | meaning |\n|---|---|\n{rows}"),
        }
    }

    /// clap drops the full stop of a help that is one paragraph.
    fn sentence(help: &str) -> String {
        format!("{}.", help.trim_end().trim_end_matches('.'))
    }
}
