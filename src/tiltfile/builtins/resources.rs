//! The arguments that every kind of resource takes.

use anyhow::{Result, ensure};
use starlark::values::Value;
use url::ParseError;

use crate::{
    model::{Link, TriggerMode},
    tiltfile::{
        declared::{ResourceOptions, check_name},
        language::{Arg, Builtin, Call, Record, builtins, repr},
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Gives a name to one of a resource's `links`.
    function "link" (
        "url": STRING => "Where it leads. Without a scheme, it gets `http://`.",
        "name": STRING = "" => "What the UI calls it.",
    ) -> "link" = link;
    /// The `trigger_mode` in which a change to a resource's files updates it at once.
    constant "TRIGGER_MODE_AUTO" () -> "TriggerMode";
    /// The `trigger_mode` in which a change waits until you trigger the resource.
    constant "TRIGGER_MODE_MANUAL" () -> "TriggerMode";
};

impl Call<'_, '_> {
    pub fn resource_options(&self) -> Result<ResourceOptions> {
        let site = self.site();
        Ok(ResourceOptions {
            trigger_mode: self.arg("trigger_mode").optional(Arg::trigger_mode)?,
            auto_init: self.arg("auto_init").or_none().optional(Arg::bool)?,
            resource_deps: self
                .arg("resource_deps")
                .sequence(|dep| Ok((dep.str()?, site.clone())))?,
            links: self.arg("links").many(Arg::link)?,
            labels: self.arg("labels").one_or_list(Arg::label)?,
        })
    }
}

impl Arg<'_, '_> {
    pub fn trigger_mode(self) -> Result<TriggerMode> {
        self.payload().ok_or_else(|| self.mismatch("TRIGGER_MODE_AUTO or TRIGGER_MODE_MANUAL"))
    }

    /// `None` if the name is empty.
    pub fn resource_name(self) -> Result<Option<String>> {
        let name = self.text()?;
        check_name(&name).map_err(|error| self.invalid(error))?;
        Ok(Some(name).filter(|name| !name.is_empty()))
    }

    pub fn required_name(self) -> Result<String> {
        self.resource_name()?.ok_or_else(|| self.invalid("the name cannot be empty"))
    }

    fn label(self) -> Result<String> {
        let label = self.text()?;
        let alphanumeric = |c: char| c.is_ascii_alphanumeric();
        let valid = label.len() <= 63
            && label.starts_with(alphanumeric)
            && label.ends_with(alphanumeric)
            && label.chars().all(|c| alphanumeric(c) || "._-".contains(c));
        let rule =
            "use up to 63 letters, digits, '.', '_' and '-', with a letter or digit at each end";
        ensure!(valid, self.invalid(format_args!("Invalid label {label:?}: {rule}")));
        Ok(label)
    }

    fn link(self) -> Result<Link> {
        self.payload().map_or_else(|| Ok(Link::new(self.url()?, "")), Ok)
    }

    fn url(self) -> Result<String> {
        let url = self.str()?;
        let is_scheme = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let first_part = url.split(['/', '?', '#']).next().unwrap_or_default();
        match first_part.split_once(':') {
            _ if url.is_empty() || url.contains(char::is_control) => {
                Err(self.invalid(format_args!("{url:?} is not a URL")))
            }
            Some((scheme, _)) if is_scheme(scheme) => match url::Url::parse(&url) {
                Err(error @ (ParseError::InvalidPort | ParseError::InvalidIpv6Address)) => {
                    Err(self.invalid(format_args!("{url:?}: {error}")))
                }
                _ => Ok(url),
            },
            Some(_) => Err(self.invalid(format_args!("{url:?} needs a scheme, such as http://"))),
            None => Ok(format!("http://{}", url.trim_start_matches("//"))),
        }
    }
}

fn link<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let link = Link::new(call.arg("url").url()?, call.arg("name").str()?);
    let fields = [("url", call.heap.alloc(&link.url)), ("name", call.heap.alloc(&link.name))];
    let [url, name] = fields.map(|(_, value)| repr(value, call.heap));
    let text = format!("link(name = {name}, url = {url})");
    call.give(Record::new("struct", fields).shown_as(text).carrying(link))
}
