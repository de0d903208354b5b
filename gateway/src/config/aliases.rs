//! The `[models]` table: names that clients ask for, and what each stands for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(try_from = "BTreeMap<String, Written>")]
pub struct Aliases(Vec<(WildMatch, Alias)>);

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Alias {
    /// Left out, the name stays and only `request` applies.
    model: Option<String>,
    request: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a model's name, or { model = \"name\", request = { ... } }; quote a pattern that has a dot"
)]
enum Written {
    Name(String),
    Table(Alias),
}

impl TryFrom<BTreeMap<String, Written>> for Aliases {
    type Error = String;

    fn try_from(written: BTreeMap<String, Written>) -> Result<Self, String> {
        let mut aliases = Vec::new();
        for (pattern, alias) in written {
            // A line added at the end of the file lands in its last table.
            if ["listen", "state_dir", "heartbeat", "log", "url"].contains(&&*pattern) {
                let place =
                    if pattern == "url" { "under [[upstream]]" } else { "above the first table" };
                return Err(format!("`{pattern}` is under [models], but belongs {place}"));
            }
            let alias = match alias {
                Written::Name(name) => Alias { model: Some(name), request: None },
                Written::Table(alias) => alias,
            };
            let set = |field: &&str| {
                alias.request.as_ref().is_some_and(|request| request.contains_key(*field))
            };
            if let Some(field) = ["messages", "tools", "stream"].into_iter().find(set) {
                return Err(format!("models.{pattern:?}: request cannot set `{field}`"));
            }
            aliases.push((WildMatch::new(&pattern), alias));
        }
        Ok(Self(aliases))
    }
}

impl Aliases {
    /// The model that `asked` stands for, and what to merge over the request. A plain name wins,
    /// and then the longest pattern.
    pub fn resolve<'a>(&'a self, asked: &'a str) -> (&'a str, Option<&'a Map<String, Value>>) {
        let matching = self.0.iter().filter(|(pattern, _)| pattern.matches(asked));
        let best = matching.max_by_key(|(pattern, _)| {
            let letters = pattern.pattern_chars();
            let exact = !letters.iter().any(|letter| matches!(letter, '*' | '?'));
            (exact, letters.iter().filter(|&&letter| letter != '*').count())
        });
        best.map_or((asked, None), |(_, alias)| {
            (alias.model.as_deref().unwrap_or(asked), alias.request.as_ref())
        })
    }

    /// The patterns that are plain names, and so belong in a model list.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .map(|(pattern, _)| pattern.pattern())
            .filter(|name| !name.contains(['*', '?']))
    }

    /// Merges `request` over every request, and renames none.
    pub fn for_all(request: Option<Map<String, Value>>) -> Self {
        Self(vec![(WildMatch::new("*"), Alias { model: None, request })])
    }

    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(_, alias)| alias.model.as_deref())
    }
}
