//! `press`: a button, from a script or a shell.

use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use itertools::Itertools;
use tabwriter::TabWriter;

use super::{flags::Global, print};
use crate::{
    logs::plain,
    model::{Button, Command, Field, Input, suggestion},
};

/// Press a button that the Tiltfile declares. With no button, list them all.
#[derive(Args)]
pub struct Press {
    /// The button's name, or the text on it.
    button: Option<String>,
    /// A value for one of its inputs. The others keep their defaults.
    #[arg(short, long = "input", value_name = "NAME=VALUE", requires = "button")]
    inputs: Vec<String>,
    /// Confirm a button that asks for that.
    #[arg(short, long, requires = "button")]
    yes: bool,
}

impl Press {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let buttons = client.snapshot().await?.buttons;
        let Some(wanted) = &self.button else { return list(&buttons) };
        let Button { name, requires_confirmation, mut inputs, .. } =
            find(&buttons, wanted)?.clone();
        for given in &self.inputs {
            let (key, value) =
                given.split_once('=').with_context(|| format!("{given:?} is not NAME=VALUE"))?;
            let nearest = suggestion(key, inputs.iter().map(|input| &*input.name));
            let input = inputs.iter_mut().find(|input| input.name == key);
            set(
                input.with_context(|| format!("button {name:?} has no input {key:?}{nearest}"))?,
                value,
            )?;
        }
        ensure!(
            self.yes || !requires_confirmation,
            "button {name:?} asks for confirmation: add --yes"
        );
        client.command(Command::Press { button: name.clone(), inputs }).await?;
        print(format!("Pressed {}", plain(&name)))
    }
}

fn find<'a>(buttons: &'a [Button], wanted: &str) -> Result<&'a Button> {
    if let Some(named) = buttons.iter().find(|button| button.name == wanted) {
        return Ok(named);
    }
    let with_text = buttons.iter().filter(|button| button.text.eq_ignore_ascii_case(wanted));
    match with_text.collect_vec()[..] {
        [button] => Ok(button),
        [] => {
            let nearest = suggestion(wanted, buttons.iter().map(|button| &*button.name));
            bail!("button {wanted:?} does not exist{nearest}")
        }
        ref several => {
            let names = several.iter().map(|button| &button.name).join(", ");
            bail!("several buttons say {wanted:?}. Name one of them: {names}")
        }
    }
}

fn set(Input { name, field, .. }: &mut Input, given: &str) -> Result<()> {
    let refuse = |takes: String| anyhow!("input {name:?} takes {takes}, and not {given:?}");
    match field {
        Field::Text { value, .. } | Field::Hidden(value) => *value = given.into(),
        Field::Bool(on) => *on = given.parse().map_err(|_| refuse("true or false".into()))?,
        Field::Choice { choices, chosen } => {
            let at = choices.iter().position(|choice| choice == given);
            *chosen = at.ok_or_else(|| refuse(format!("one of {}", choices.join(", "))))?;
        }
    }
    Ok(())
}

fn list(buttons: &[Button]) -> Result<()> {
    let mut table = TabWriter::new(std::io::stdout());
    writeln!(table, "BUTTON\tTEXT\tRESOURCE\tINPUTS")?;
    for button in buttons {
        let inputs = button.inputs.iter().map(|input| &input.name).join(" ");
        let cells =
            [&button.name, &button.text, button.resource.as_deref().unwrap_or("-"), &inputs];
        writeln!(table, "{}", cells.map(plain).join("\t").trim_end())?;
    }
    Ok(table.flush()?)
}
