//! `config`: a Tiltfile's own command line.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value as Json};
use starlark::values::Value;

use super::encoding::parse_json;
use crate::tiltfile::{
    declared::{Config, Setting, SettingType},
    language::{Builtin, Call, Param, builtins, from_json, params},
};

const DEFINE: &[Param] = params! {(
    "name": STRING => "The setting's flag, and its key in `tilt_config.json` and in the result of `config.parse`.",
    "args": BOOL = False => "Makes it take the words that are no flags, instead of a flag. Only one setting can.",
    "usage": STRING = "" => "A line of help, which is shown when the arguments are wrong.",
)};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Declares a setting that holds one string, given as `--name value`.
    action "config.define_string" DEFINE = |c| define(c, SettingType::String);
    /// Declares a setting that holds a list of strings. Repeat its flag to give several.
    action "config.define_string_list" DEFINE = |c| define(c, SettingType::List);
    /// Declares a setting that is on or off, given as `--name` or `--name=false`.
    action "config.define_bool" DEFINE = |c| define(c, SettingType::Bool);
    /// Declares a setting that holds any JSON value. Its numbers arrive as floats.
    action "config.define_object" DEFINE = |c| define(c, SettingType::Object);
    /// Reads the declared settings from `tilt_config.json`, and then from the Tiltfile's arguments.
    ///
    /// The result holds only the settings that were given. Once this has been called, the arguments
    /// no longer name the resources to enable.
    ///
    /// ```python
    /// config.define_string('env')  # kilter up -- --env staging
    /// env = config.parse().get('env', 'dev')
    /// ```
    function "config.parse" () -> "dict" = parse;
    /// Enables only some resources and what they depend on. The rest start disabled.
    action "config.set_enabled_resources" (
        "resources": SEQUENCE => "Their names. An empty list enables all.",
    ) = |c| {
        let names = Some(c.arg("resources").strings()?).filter(|names| !names.is_empty());
        c.session().declared().config.enabled = names.map(|names| (names, c.site()));
        Ok(())
    };
    /// Makes every resource start disabled.
    action "config.clear_enabled_resources" () = |c| {
        c.session().declared().config.enabled = Some((Vec::new(), c.site()));
        Ok(())
    };
    /// The command that is loading the Tiltfile: `up`, `ci`, `down`, or for `kilter plan`,
    /// `alpha tiltfile-result`.
    constant "config.tilt_subcommand" () -> "string";
    /// The absolute path of the main Tiltfile.
    constant "config.main_path" () -> "string";
    /// The absolute path of the main Tiltfile's folder.
    constant "config.main_dir" () -> "string";
};

impl SettingType {
    fn describe(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list[string]",
            Self::Bool => "bool",
            Self::Object => "object",
        }
    }
}

fn define(call: &Call, of_type: SettingType) -> Result<()> {
    let name = call.arg("name").filled_str()?.context("'name' is required")?;
    let config = &mut call.session().declared().config;
    ensure!(config.parsed_in.is_none(), "cannot be called after config.parse is called");
    ensure!(!config.settings.contains_key(&name), "{name} defined multiple times");
    if call.arg("args").bool()?
        && let Some(other) = config.positional.replace(name.clone())
    {
        bail!("both {name} and {other} are defined as positional args");
    }
    config.settings.insert(name, Setting { of_type, usage: call.arg("usage").str()? });
    Ok(())
}

fn parse<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (session, dir) = (call.session(), call.session().dir());
    let config = &mut session.declared().config;
    if let Some(first) = config.parsed_in.replace(dir.clone()).filter(|first| *first != dir) {
        bail!(
            "can only be called from one directory, and was called from {} before",
            first.display()
        );
    }
    let file = dir.join("tilt_config.json");
    let mut values = match session.reads.find_text(&file)? {
        Some(text) => config.read_file(&text, &session.show(&file))?,
        None => Map::new(),
    };
    let given = config.read_args(&session.request.tiltfile.args);
    values.extend(given.map_err(|error| {
        anyhow::anyhow!("invalid Tiltfile config args: {error:#}{}", config.usage())
    })?);
    Ok(from_json(&with_floats(values.into()), call.heap))
}

/// Tilt reads every number in a setting as a float.
fn with_floats(json: Json) -> Json {
    match json {
        Json::Number(number) => number.as_f64().into(),
        Json::Array(items) => items.into_iter().map(with_floats).collect(),
        Json::Object(map) => map.into_iter().map(|(key, item)| (key, with_floats(item))).collect(),
        other => other,
    }
}

impl Config {
    fn read_file(&self, text: &str, file: &str) -> Result<Map<String, Json>> {
        let mut values = match parse_json(text, file)? {
            Json::Object(values) => values,
            Json::Null => Map::new(),
            _ => bail!("{file} must hold an object"),
        };
        for (name, value) in &mut values {
            let setting = self
                .settings
                .get(name)
                .with_context(|| format!("{file} specified unknown setting name '{name}'"))?;
            match (setting.of_type, &*value) {
                (SettingType::Object, _)
                | (SettingType::String, Json::String(_))
                | (SettingType::Bool, Json::Bool(_)) => {}
                (SettingType::List, Json::Array(items)) if items.iter().all(Json::is_string) => {}
                (SettingType::String, Json::Null) => *value = "".into(),
                (SettingType::Bool, Json::Null) => *value = false.into(),
                (SettingType::List, Json::Null) => *value = Json::Array(Vec::new()),
                (of_type, _) => bail!(
                    "{file} specified invalid value for setting {name}: expected {}",
                    of_type.describe()
                ),
            }
        }
        Ok(values)
    }

    fn flags(&self) -> impl Iterator<Item = (&String, &Setting)> {
        self.settings.iter().filter(|(name, _)| self.positional.as_ref() != Some(name))
    }

    fn read_args(&self, args: &[String]) -> Result<Map<String, Json>> {
        let (mut values, mut positional, mut args) = (Map::new(), Vec::new(), args.iter());
        while let Some(arg) = args.next() {
            match arg.strip_prefix("--") {
                Some("") => positional.extend(&mut args),
                Some(flag) => {
                    let (name, inline) = flag
                        .split_once('=')
                        .map_or((flag, None), |(name, text)| (name, Some(text)));
                    let (_, setting) = self
                        .flags()
                        .find(|(known, _)| *known == name)
                        .with_context(|| format!("unknown flag: --{name}"))?;
                    let implied = (setting.of_type == SettingType::Bool).then_some("true");
                    let text = inline.or(implied).or_else(|| args.next().map(String::as_str));
                    self.set(
                        &mut values,
                        name,
                        text.with_context(|| format!("flag needs an argument: --{name}"))?,
                    )?;
                }
                None if arg.len() > 1 && arg.starts_with('-') => {
                    bail!("unknown shorthand flag: {arg}")
                }
                None => positional.push(arg),
            }
        }
        for text in &positional {
            let unexpected = || {
                format!(
                    "positional CLI args ({:?}) were specified, but none were expected",
                    positional.iter().join(" ")
                )
            };
            self.set(&mut values, self.positional.as_ref().with_context(unexpected)?, text)?;
        }
        Ok(values)
    }

    fn set(&self, values: &mut Map<String, Json>, name: &str, text: &str) -> Result<()> {
        let value = match (self.settings[name].of_type, values.get_mut(name), text) {
            (SettingType::List, Some(Json::Array(items)), _) => {
                std::mem::take(items).into_iter().chain([text.into()]).collect()
            }
            (_, Some(_), _) => bail!("{name} can only be specified once"),
            (SettingType::List, ..) => vec![text].into(),
            (SettingType::String, ..) => text.into(),
            (SettingType::Object, ..) => parse_json(text, name)?,
            (SettingType::Bool, _, "1" | "t" | "T" | "true" | "True" | "TRUE") => true.into(),
            (SettingType::Bool, _, "0" | "f" | "F" | "false" | "False" | "FALSE") => false.into(),
            (SettingType::Bool, ..) => bail!("{name} must be true or false, not {text:?}"),
        };
        values.insert(name.into(), value);
        Ok(())
    }

    fn usage(&self) -> String {
        let line = |(name, setting): (_, &Setting)| {
            format!("\n  --{name} {}  {}", setting.of_type.describe(), setting.usage)
        };
        match self.flags().map(line).join("") {
            lines if lines.is_empty() => lines,
            lines => format!("\nUsage:{lines}"),
        }
    }
}
